package secrets

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

func isLower(b byte) bool { return 'a' <= b && b <= 'z' }
func isUpper(b byte) bool { return 'A' <= b && b <= 'Z' }
func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// followers has, for each letter from a to z, the letters that often follow it in English and in code.
var followers = strings.Fields(`bcdgiklmnprstuvy aeilouy acehiklortu adeiosu acdeflmnprstvwxy aefiloru aehinru
	aeiot abcdefglmnoprstv eos aeis adeilostuy abeimopu acdefgiostuv bcdfklmnoprstuvw aeiloprtu u acdeimnorstuvy
	acehiopstu aehiorstuy abcdeilmnprst aei aehio apt eops e`)

// isWordPair reports whether two letters or digits could be neighbours in a word.
func isWordPair(a, b byte) bool {
	inOneWord := isLower(a) && isLower(b)
	startsWord := isUpper(a) && !isDigit(b)
	if !inOneWord && !startsWord {
		return false
	}
	return strings.IndexByte(followers[a|caseBit-'a'], b|caseBit) >= 0
}

// isTypedPair is also true of what a person types to fill a length, such as xxxx or 1234.
func isTypedPair(a, b byte) bool { return isWordPair(a, b) || b == a || b == a+1 }

// hasRandomPart reports whether the text has a stretch in which few neighbours are such a pair.
// Of random characters about a fifth are, and of words more than four fifths.
func hasRandomPart(text []byte, isPair func(a, b byte) bool) bool {
	const window = 20
	var pairs []bool // for each two letters or digits side by side
	for i := 1; i < len(text); i++ {
		if alphanumeric[text[i-1]] && alphanumeric[text[i]] {
			pairs = append(pairs, isPair(text[i-1], text[i]))
		}
	}
	length := min(window, len(pairs))
	expected := 0
	for i, isExpected := range pairs {
		if isExpected {
			expected++
		}
		if i >= length && pairs[i-length] {
			expected--
		}
		if i+1 >= length && expected*3 < length*2 {
			return true
		}
	}
	return false
}

func isWords(text []byte) bool { return !hasRandomPart(text, isWordPair) }

// isCamelCase reports whether the text is a name in code, which can be as long as a key.
func isCamelCase(text []byte) bool {
	const maxDigits = 1 // as in Db2 or Sha1; a key has one for each six characters
	isNamePair := func(a, b byte) bool {
		isHump := isLower(a) && isUpper(b)
		return isHump || isWordPair(a, b)
	}
	withoutDigits := slices.DeleteFunc(slices.Clone(text), isDigit)
	return len(text)-len(withoutDigits) <= maxDigits && !hasRandomPart(withoutDigits, isNamePair)
}

// isName reports whether the text is a path or a name in code, whatever digits and initials it has.
// Two fifths of a key are small letters, and a tenth go on a word.
func isName(text []byte) bool {
	small, inWords := 0, 0
	for i, char := range text {
		if !isLower(char) {
			continue
		}
		small++
		if i > 0 && isWordPair(text[i-1], char) {
			inWords++
		}
	}
	return small*5 >= len(text)*3 && inWords*8 >= len(text)*3 && !bytes.Contains(text, []byte("+"))
}

// exampleMark is long enough not to turn up in a key by chance.
var exampleMark = regexp.MustCompile(`(?i)example|placeholder|changeme|redacted|your.?(?:api|key|token|secret)|` +
	`x{8}|12345678|abcdefgh`)

// isPlaceholder reports whether a person typed what a key would have at random.
func isPlaceholder(value []byte) bool {
	// A longer value is a whole document or token, in which a word says little.
	const maxMarked = 128
	if len(value) <= maxMarked && exampleMark.Match(value) {
		return true
	}
	return !hasRandomPart(value, isTypedPair) || isPhrase(value)
}

var capitalisedWords = regexp.MustCompile(`^[_-]?[a-z]*(?:[A-Z][a-z]+){3,}\d*$`)

// isPhrase reports whether the value is words in camel case, with digits to fill the length.
func isPhrase(value []byte) bool {
	const leastPerWord = 4
	if !capitalisedWords.Match(value) {
		return false
	}
	words := bytes.TrimRight(value, digits)
	small := slices.DeleteFunc(slices.Clone(words), isUpper)
	return len(words) >= leastPerWord*(len(words)-len(small)) && isCamelCase(words)
}

var (
	// notPassword is sure to be encrypted, a variable or a gap to fill in, or else more than one word.
	notPassword = regexp.MustCompile(`^ENC[\[(]|[$#]\{[\w.]+\}|\{\{.*\}\}|^\$\(.*\)$|\*\*\*|\.\.\.|…|[\s\x00-\x1f]|` +
		`^\{[\w.]+[\[(]'\w+(?:'|$)`)
	// mayBeVariable has the marks of a variable, a format or a call, which a password can have by chance.
	mayBeVariable = regexp.MustCompile(`^\$[A-Za-z_]|[$#%][{(]|\{\{|^\{.*\}$|^\[.*\]$|^<.*>$|^%\w+%$|^%[+#]?[a-z]|` +
		`^__\w+__$|^@\w+@$|^[A-Z]+(?:_[A-Z]+)+$|<[A-Za-z_-]{4,}>|^[\w.]+\(`)
	// patternPart is a class or a group of a regular expression.
	patternPart = regexp.MustCompile(`\[[^\]]*(?:a-[fz]|A-[FZ]|0-9)[^\]]*\]|\[(?:\^|\\+[wd])[^\]]{0,8}\][+*{]|` +
		`\[:[a-z]+:\]|\\[wdS][+*{]|^\(\?.*\)$`)
	passwordMark = regexp.MustCompile(`(?i)p[a4@][s5$]{2}|pwd|s[e3]cr[e3]t|t[o0]ken|test|dummy|fake|hunter2|1234|foo.?bar`)
)

const shortestPassword = 6

// isRealPassword is more wary than isPlaceholder, since a person may well choose words and a number.
func isRealPassword(value []byte) bool {
	const longerThanAWord = 8
	length := utf8.RuneCount(value)
	if length < shortestPassword || !utf8.Valid(value) {
		return false
	}
	if notPassword.Match(value) || patternPart.Match(value) || exampleMark.Match(value) {
		return false
	}
	if isJumble(value) {
		return true
	}
	hasDigit := slices.ContainsFunc(value, isDigit)
	isMixed := hasDigit && (hasBothCases(value) || length < len(value))
	readsAsName := !isMixed || credentialName.Match(value) || isCamelCase(value)
	if readsAsName && mayBeVariable.Match(value) {
		return false
	}
	if unmarked := passwordMark.ReplaceAll(value, nil); len(unmarked) < len(value) {
		return len(unmarked) >= longerThanAWord+2 && hasRandomPart(unmarked, isTypedPair)
	}
	mayBeShortWord := length < longerThanAWord && !hasDigit && !hasBothCases(value)
	return isMixed || (!mayBeShortWord && hasRandomPart(value, isTypedPair))
}

// isJumble reports whether a value has brackets that do not pair, as a generator makes them and no template has them.
// A call in code may be cut off at its first quote.
func isJumble(value []byte) bool {
	const leastLength, leastSigns = 10, 3
	count := func(sign byte) int { return bytes.Count(value, []byte{sign}) }
	isUnpaired := count('(') != count(')') || count('[') != count(']') || count('{') != count('}')
	signs := slices.DeleteFunc(slices.Clone(value), func(b byte) bool { return alphanumeric[b] || b == '_' || b == '.' })
	slices.Sort(signs)
	isCutOff := len(bytes.TrimRight(value, "([{")) < len(value) || bytes.ContainsAny(value[:1], "$#%{")
	isLong := len(value) >= leastLength && len(slices.Compact(signs)) >= leastSigns
	return isUnpaired && isLong && !isCutOff && !credentialName.Match(value)
}
