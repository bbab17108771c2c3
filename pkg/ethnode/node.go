// Package ethnode is a client of an Ethereum node's JSON-RPC. It sends calls in batches, keeps
// to a rate, tries again what may pass, and keeps the node's URL, which often has a key, out of its errors.
package ethnode

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"
)

const (
	requestTimeout = time.Minute
	maxTries       = 8
	maxReplySize   = 64 << 20
	// maxRetryAfter is in seconds.
	maxRetryAfter = 60
)

// JSON-RPC has no codes for these, so each kind of node has its own words.
var (
	noStateWords = regexp.MustCompile(`(?i)missing trie node|header( for hash)? not found|unknown block|block( \S+)? not found|canonical|prun(ed|ing)|archive|historical state|` +
		`state.*(not available|unavailable|not found)|no state`)
	throttledWords = regexp.MustCompile(`(?i)rate.?limit|too many requests|limit exceeded|exceeded.*(capacity|limit)|limit reached`)
	// sizeWords tell of a limit on one request, which no wait lifts.
	sizeWords = regexp.MustCompile(`(?i)\bgas|\bsize|batch limit|too (large|big)`)
)

// Node is an Ethereum JSON-RPC endpoint.
type Node struct {
	url       string
	redact    *strings.Replacer
	batchSize int
	limiter   *rate.Limiter
	client    http.Client
	log       *slog.Logger
}

// New returns a node that is sent at most perSecond calls a second, batchSize in each request.
func New(endpoint string, perSecond float64, batchSize int, log *slog.Logger) (*Node, error) {
	endpoint = strings.TrimSpace(endpoint)
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("name a node with --rpc or WEIR_RPC, as an http:// or https:// URL")
	}
	// A batch above the rate would break it all at once.
	batchSize = max(int(min(float64(batchSize), perSecond)), 1)
	return &Node{
		url: endpoint, redact: redactor(u), batchSize: batchSize,
		limiter: rate.NewLimiter(rate.Limit(perSecond), batchSize), client: http.Client{Timeout: requestTimeout}, log: log,
	}, nil
}

// Call is a method and its parameters.
type Call struct {
	Method string `json:"method"`
	Params []any  `json:"params"`
}

// Answer is a call's result, or the node's refusal of it.
type Answer struct {
	Result json.RawMessage
	Error  *struct{ Message string }
	// said is the refusal before secrets are hidden, since a password may be one of its words.
	said string
}

// Text is the result if that is a string, and else empty.
func (a Answer) Text() (text string) {
	_ = json.Unmarshal(a.Result, &text)
	return text
}

// Reverted reports whether the contract that was called refused.
func (a Answer) Reverted() bool { return strings.Contains(a.said, "revert") }

// LacksState reports whether the node does not have the block, or its state.
func (a Answer) LacksState() bool { return a.says(noStateWords) }

func (a Answer) throttled() bool {
	return a.says(throttledWords) && !a.says(sizeWords)
}

func (a Answer) says(words *regexp.Regexp) bool {
	return words.MatchString(a.said) && !a.Reverted()
}

// CheckChain refuses a node that is not of the dataset's chain.
func (n *Node) CheckChain(ctx context.Context, name string, id uint64) error {
	own, err := n.Number(ctx, "eth_chainId")
	if err == nil && own != id {
		return fmt.Errorf("the node is of chain %d, and the dataset of %s (%d): name another with --rpc", own, name, id)
	}
	return err
}

// Number calls a method that takes nothing and gives a number.
func (n *Node) Number(ctx context.Context, method string) (uint64, error) {
	var text string
	if err := n.Get(ctx, &text, method); err != nil {
		return 0, err
	}
	number, err := strconv.ParseUint(text, 0, 64)
	if err != nil {
		return 0, fmt.Errorf("the node's answer to %s is no number: check --rpc", method)
	}
	return number, nil
}

// Get makes one call, and decodes its result.
func (n *Node) Get(ctx context.Context, result any, method string, params ...any) error {
	return n.Each(ctx, []Call{{method, append([]any{}, params...)}}, func(_ int, got Answer) error {
		if got.Error != nil {
			return fmt.Errorf("the node refused %s: %s", method, got.Error.Message)
		}
		if json.Unmarshal(got.Result, result) != nil {
			return fmt.Errorf("the node's answer to %s has the wrong form: check --rpc", method)
		}
		return nil
	})
}

// Each hands over the answer to every call, in order.
func (n *Node) Each(ctx context.Context, calls []Call, handle func(i int, got Answer) error) error {
	tell := backoff.WithNotify(func(err error, wait time.Duration) {
		n.log.WarnContext(ctx, "the node failed, trying again", "error", n.printable(err.Error()), "wait", wait.Round(time.Millisecond).String())
	})
	for first := 0; first < len(calls); first += n.batchSize {
		batch := calls[first:min(first+n.batchSize, len(calls))]
		answers, err := backoff.Retry(ctx, func() ([]Answer, error) { return n.send(ctx, batch) }, backoff.WithMaxTries(maxTries), tell)
		if err != nil {
			return cmp.Or(ctx.Err(), fmt.Errorf("the node: %s", n.redact.Replace(err.Error())))
		}
		for i, got := range answers {
			if err := handle(first+i, got); err != nil {
				return err
			}
		}
	}
	return nil
}

// printable keeps what a node says to one short line.
func (n *Node) printable(text string) string {
	return fmt.Sprintf("%.200s", strings.Join(strings.Fields(n.redact.Replace(text)), " "))
}

type request struct {
	Version string `json:"jsonrpc"`
	ID      int    `json:"id"`
	Call
}

type response struct {
	ID int
	Answer
}

func (n *Node) send(ctx context.Context, batch []Call) ([]Answer, error) {
	if err := n.limiter.WaitN(ctx, len(batch)); err != nil {
		return nil, backoff.Permanent(err)
	}
	requests := make([]request, len(batch))
	for i, call := range batch {
		requests[i] = request{"2.0", i + 1, call}
	}
	reply, err := n.post(ctx, requests)
	if err != nil {
		return nil, err
	}
	// A single call has one answer. So has a batch that is refused as a whole, with no id.
	var unordered []response
	if json.Unmarshal(reply, &unordered) != nil {
		unordered = make([]response, 1)
		if json.Unmarshal(reply, &unordered[0]) != nil {
			return nil, backoff.Permanent(errors.New("its reply is not JSON-RPC: check --rpc, or lower --rpc-batch"))
		}
	}
	answers, refusal := make([]Answer, len(batch)), ""
	for _, got := range unordered {
		if got.Error != nil {
			got.said, got.Error.Message = got.Error.Message, n.printable(got.Error.Message)
		}
		switch {
		case got.throttled():
			return nil, errors.New("it refuses calls as too many: lower --rpc-rate")
		case got.ID >= 1 && got.ID <= len(batch):
			answers[got.ID-1] = got.Answer
		case got.Error != nil && len(batch) == 1:
			answers[0] = got.Answer
		case got.Error != nil:
			refusal = " (" + got.Error.Message + ")"
		}
	}
	for _, got := range answers {
		if got.Result == nil && got.Error == nil {
			return nil, backoff.Permanent(fmt.Errorf("it did not answer every call of a batch%s: try a lower --rpc-batch", refusal))
		}
	}
	return answers, nil
}

func (n *Node) post(ctx context.Context, batch []request) ([]byte, error) {
	var message any = batch
	if len(batch) == 1 { // Some nodes take no batch, however small.
		message = batch[0]
	}
	body, err := json.Marshal(message)
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, n.url, bytes.NewReader(body))
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := n.client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return nil, withURL.Err
	}
	defer resp.Body.Close()
	switch code := resp.StatusCode; {
	case code == http.StatusTooManyRequests:
		err := errors.New("it answers HTTP 429: lower --rpc-rate")
		if seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After")); seconds > 0 {
			err = fmt.Errorf("%w (%w)", err, backoff.RetryAfter(min(seconds, maxRetryAfter)))
		}
		return nil, err
	case code >= http.StatusInternalServerError:
		return nil, fmt.Errorf("it answers HTTP %d", code)
	case code != http.StatusOK && code != http.StatusBadRequest: // Some nodes give their refusal of a call with a 400.
		return nil, backoff.Permanent(fmt.Errorf("it answers HTTP %d: check --rpc and its key, or lower --rpc-batch", code))
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxReplySize))
}
