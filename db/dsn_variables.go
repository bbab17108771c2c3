package db

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

const upToValue = `(?s)^(?:` + setting + `\s+)*[\w.]+\s*=\s*`

var (
	dsnVariable = regexp.MustCompile(`\$\{(\w+)\}`)

	// These match the DSN up to a variable, and so say where that stands.
	beforePath    = regexp.MustCompile(`^\w+://[^/]*$`)
	inPathOrValue = regexp.MustCompile(`^\w+://[^/?]*/[^?]*$|^\w+://.*[?&][^&=]*=[^&]*$`)
	beginsSetting = regexp.MustCompile(upToValue + `$`)
	inSetting     = regexp.MustCompile(upToValue + `(?:'(?:\\.|[^'\\])*|` + bareValue + `)?$`)
	// These match the DSN after it.
	endsLogin   = regexp.MustCompile(`^[^/]*@`)
	endsSetting = regexp.MustCompile(`^\s`)

	settingSpecial = regexp.MustCompile(`[\\'\s\v]`)
)

// expandVariables replaces each ${NAME}. Within a user, a password, a database or an option's value,
// it stands for exactly what the variable holds. Anywhere else it is DSN text, up to a whole DSN.
func expandVariables(text string) (string, error) {
	var before string
	for {
		found := dsnVariable.FindStringSubmatchIndex(text)
		if found == nil {
			return before + text, nil
		}
		name, after := text[found[2]:found[3]], text[found[1]:]
		value, ok := os.LookupEnv(name)
		if !ok {
			return "", fmt.Errorf("the DSN uses ${%s}, which is not set", name)
		}
		before += text[:found[0]]
		before, text = before+escapeBetween(before, value, after), after
	}
}

func escapeBetween(before, value, after string) string {
	switch {
	case beforePath.MatchString(before) && endsLogin.MatchString(after):
		return percentEncode(value, ":") // One variable may hold user:password.
	case inPathOrValue.MatchString(before):
		return percentEncode(value, "")
	case !inSetting.MatchString(before):
		return strings.TrimSpace(value)
	case value == "" && beginsSetting.MatchString(before) && endsSetting.MatchString(after):
		return "''" // Or the next setting would be taken for the value.
	}
	return settingSpecial.ReplaceAllString(value, `\$0`)
}
