package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"

	"github.com/weir-data/weir/pkg/poolstate"
)

const (
	requestTimeout = time.Minute
	maxTries       = 8
	maxReplySize   = 64 << 20
)

// JSON-RPC has no codes for these, so each kind of node has its own words.
var (
	noStateWords = regexp.MustCompile(`(?i)missing trie node|header not found|unknown block|block not found|prun(ed|ing)|archive|historical state|` +
		`state.*(not available|unavailable|not found)|no state`)
	throttledWords = regexp.MustCompile(`(?i)rate.?limit|too many requests|limit exceeded|exceeded.*(capacity|limit)|limit reached`)
	// urlParts finds what may be a key in a URL.
	urlParts = regexp.MustCompile(`[\w-]{8,}`)
)

// Node is an Ethereum JSON-RPC endpoint. Its errors never hold its URL, which often has a key.
type Node struct {
	url       string
	redact    *strings.Replacer
	batchSize int
	limiter   *rate.Limiter
	client    http.Client
}

// NewNode returns a node that is sent at most perSecond calls a second, batchSize in each request.
func NewNode(endpoint string, perSecond float64, batchSize int) (*Node, error) {
	endpoint = strings.TrimSpace(endpoint)
	if u, err := url.Parse(endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("name a node with --rpc or WEIR_RPC, as an http:// or https:// URL")
	}
	hidden := []string{endpoint, "…"}
	for _, part := range urlParts.FindAllString(endpoint, -1) {
		hidden = append(hidden, part, "…")
	}
	// A batch above the rate would break it all at once.
	batchSize = max(int(min(float64(batchSize), perSecond)), 1)
	return &Node{
		url: endpoint, redact: strings.NewReplacer(hidden...), batchSize: batchSize,
		limiter: rate.NewLimiter(rate.Limit(perSecond), batchSize), client: http.Client{Timeout: requestTimeout},
	}, nil
}

type call struct {
	Version string `json:"jsonrpc"`
	ID      int    `json:"id"`
	Method  string `json:"method"`
	Params  []any  `json:"params"`
}

type answer struct {
	ID     int
	Result string
	Error  *struct{ Message string }
}

func (a answer) says(words *regexp.Regexp) bool {
	return a.Error != nil && words.MatchString(a.Error.Message)
}

func (a answer) reverted() bool { return a.Error != nil && strings.Contains(a.Error.Message, "revert") }

func (a answer) lacksState() bool { return a.says(noStateWords) && !a.reverted() }

func (n *Node) checkChain(ctx context.Context, chain *poolstate.Chain) error {
	return n.each(ctx, []call{{Method: "eth_chainId", Params: []any{}}}, func(_ int, got answer) error {
		if got.Error != nil {
			return fmt.Errorf("the node refused eth_chainId: %s", got.Error.Message)
		}
		if id, _ := strconv.ParseUint(got.Result, 0, 64); id != chain.ID {
			return fmt.Errorf("the node is of chain %d, and the dataset of %s (%d): name another with --rpc", id, chain.Name, chain.ID)
		}
		return nil
	})
}

// each hands over the answer to every call, in order.
func (n *Node) each(ctx context.Context, calls []call, handle func(i int, got answer) error) error {
	for first := 0; first < len(calls); first += n.batchSize {
		batch := calls[first:min(first+n.batchSize, len(calls))]
		answers, err := backoff.Retry(ctx, func() ([]answer, error) { return n.send(ctx, batch) }, backoff.WithMaxTries(maxTries))
		if err != nil {
			return fmt.Errorf("the node: %s", n.redact.Replace(err.Error()))
		}
		for i, got := range answers {
			if got.Error != nil {
				got.Error.Message = printable(n.redact.Replace(got.Error.Message))
			}
			if err := handle(first+i, got); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *Node) send(ctx context.Context, batch []call) ([]answer, error) {
	if err := n.limiter.WaitN(ctx, len(batch)); err != nil {
		return nil, backoff.Permanent(err)
	}
	for i := range batch {
		batch[i].Version, batch[i].ID = "2.0", i+1
	}
	reply, err := n.post(ctx, batch)
	if err != nil {
		return nil, err
	}
	// A refusal of the whole batch is one answer, with no id.
	var unordered []answer
	if json.Unmarshal(reply, &unordered) != nil {
		unordered = make([]answer, 1)
		if json.Unmarshal(reply, &unordered[0]) != nil {
			return nil, backoff.Permanent(errors.New("its reply is not JSON-RPC: check --rpc"))
		}
	}
	answers, refusal := make([]answer, len(batch)), ""
	for _, got := range unordered {
		switch {
		case got.says(throttledWords) && !got.reverted():
			return nil, errors.New("it keeps refusing calls as too many: lower --rpc-rate")
		case got.ID >= 1 && got.ID <= len(batch):
			answers[got.ID-1] = got
		case got.Error != nil:
			refusal = " (" + printable(n.redact.Replace(got.Error.Message)) + ")"
		}
	}
	for _, got := range answers {
		if got.Result == "" && got.Error == nil {
			return nil, backoff.Permanent(fmt.Errorf("it did not answer every call of a batch%s: try a lower --rpc-batch", refusal))
		}
	}
	return answers, nil
}

func (n *Node) post(ctx context.Context, batch []call) ([]byte, error) {
	body, err := json.Marshal(batch)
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
		return nil, errors.New("it keeps answering HTTP 429: lower --rpc-rate")
	case code >= http.StatusInternalServerError:
		return nil, fmt.Errorf("it keeps answering HTTP %d", code)
	case code != http.StatusOK:
		return nil, backoff.Permanent(fmt.Errorf("it answers HTTP %d: check --rpc and its key, or lower --rpc-batch", code))
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxReplySize))
}
