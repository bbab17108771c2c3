package ethnode

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// keyLike finds what may be a key in a URL: a whole segment or value, and a run of letters and digits within one.
var keyLike = []*regexp.Regexp{regexp.MustCompile(`[^/?&=@:]{8,}`), regexp.MustCompile(`[\w-]{8,}`)}

// redactor hides a URL, and each part that may be a secret, as it was sent and as a node would decode it.
func redactor(u *url.URL) *strings.Replacer {
	secrets := []string{u.String()}
	for _, pattern := range keyLike {
		for _, part := range pattern.FindAllString(u.String(), -1) {
			inPath, _ := url.PathUnescape(part)
			inQuery, _ := url.QueryUnescape(part)
			secrets = append(secrets, part, inPath, inQuery)
		}
	}
	if u.User != nil {
		password, _ := u.User.Password()
		secrets = append(secrets, password, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	}
	// A replacer takes the first that matches, and no part must cut a longer one short.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		if secret != "" {
			pairs = append(pairs, secret, "…")
		}
	}
	return strings.NewReplacer(pairs...)
}
