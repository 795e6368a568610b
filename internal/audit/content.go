package audit

import (
	"fmt"

	"github.com/gitdoor/gitdoor/api"
)

// ContentTexts says in a line each what a push held, the gravest first.
func ContentTexts(content api.Content) []string {
	var texts []string
	for _, finding := range content.Secrets {
		text := finding.String()
		if finding.Observed {
			text += " (observed)"
		}
		texts = append(texts, text)
	}
	for _, finding := range content.AllowedSecrets {
		texts = append(texts, finding.String()+" (allowed)")
	}
	for _, change := range content.Protected {
		texts = append(texts, fmt.Sprintf("%s changes the protected path %s", change.Commit.Short(), change.Path))
	}
	for _, file := range content.Unscanned {
		texts = append(texts, fmt.Sprintf("not fully scanned (%s): %s", file.Reason, file.Path))
	}
	if more := content.UnscannedCount - len(content.Unscanned); more > 0 {
		texts = append(texts, fmt.Sprintf("not fully scanned: %d more", more))
	}
	for _, path := range content.Paths {
		texts = append(texts, "changes "+path)
	}
	if content.MorePaths {
		texts = append(texts, "changes more paths")
	}
	return texts
}
