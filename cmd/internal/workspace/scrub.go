package workspace

import "bytes"

var (
	// Over HTTP a name alone can be a token. Over SSH it is an account, such as git@.
	urlLogin = lazyRegexp(`(?i)((?:http|ftp)s?://)[^/\s]*@|(://)[^/\s:@]*:[^/\s]*@`)
	urlToken = lazyRegexp(`(?i)([?&][\w-]*(?:token|password|secret|key)=)[^&\s"']+`)
	// secretSetting also finds a setting that was commented out, and a helper with the password written into it.
	secretSetting = lazyRegexp(`(?is)^[\s#;]*(?:(?:extraheader|pass|smtppass|[\w-]*(?:password|passphrase|token|secret|api-?key))\s*=` +
		`|helper\s*=.*password\s*=|proxy\s*=[^/]*@)`)
)

// scrubURLs removes the login from each URL in text.
func scrubURLs(text []byte) []byte {
	if !bytes.Contains(text, []byte("://")) {
		return text
	}
	clean := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		if bytes.Contains(line, []byte("://")) {
			line = urlToken().ReplaceAll(urlLogin().ReplaceAll(line, []byte("$1$2")), []byte("$1"))
		}
		clean = append(clean, line...)
	}
	return clean
}

// scrubConfig removes the logins in URLs, and the settings that are secrets.
func scrubConfig(config gitConfig) []byte {
	return scrubURLs(config.without(func(line configLine) bool {
		return secretSetting().MatchString(line.text[len(line.header):])
	}).bytes())
}
