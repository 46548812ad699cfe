package protocol

import (
	"fmt"
	"strconv"
	"strings"
)

// maxQuoted bounds how much of a caller's text an error repeats.
const maxQuoted = 80

func shorten(text string) string {
	if len(text) <= maxQuoted {
		return text
	}
	return strings.ToValidUTF8(text[:maxQuoted], "") + "…"
}

func quote[S ~string](text S) string { return strconv.Quote(shorten(string(text))) }

// suggest names the known word that is nearest to a wrong one, or all of them
// when none is near.
func suggest[S ~string](wrong S, known []S) string {
	typed := strings.ToLower(shorten(string(wrong)))
	names := make([]string, len(known))
	nearest, least := "", max(1, len(typed)/3)+1
	for i, word := range known {
		names[i] = string(word)
		candidate := strings.ToLower(names[i])
		distance := editDistance(typed, candidate)
		if len(typed) >= 3 && (strings.HasPrefix(candidate, typed) || strings.HasPrefix(typed, candidate)) {
			distance = min(distance, 1)
		}
		if distance < least {
			nearest, least = names[i], distance
		}
	}
	if nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "expected one of: " + strings.Join(names, ", ")
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			switch {
			case i == 0 || j == 0:
				cost[i][j] = i + j
			case a[i-1] == b[j-1]:
				cost[i][j] = cost[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				cost[i][j] = 1 + min(cost[i-2][j-2], cost[i-1][j], cost[i][j-1])
			default:
				cost[i][j] = 1 + min(cost[i-1][j-1], cost[i-1][j], cost[i][j-1])
			}
		}
	}
	return cost[len(a)][len(b)]
}

func fieldNames(fields []Field) []string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = field.Name
	}
	return names
}
