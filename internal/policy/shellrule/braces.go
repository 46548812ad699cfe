package shellrule

import (
	"strconv"
	"strings"
)

// expandBraces appends expansions until there are maxBraces.
func (r *reader) expandBraces(done []string, flat string) []string {
	start, end, choices := findBraces(flat)
	if !r.addWork(len(flat)+wordCost*len(choices)) || choices == nil {
		return append(done, flat)
	}
	for _, choice := range choices {
		if len(done) >= maxBraces {
			break
		}
		done = r.expandBraces(done, flat[:start]+choice+flat[end+1:])
	}
	return done
}

// findBraces returns the leftmost brace expression of a flattened word.
func findBraces(flat string) (start, end int, choices []string) {
	if !strings.Contains(flat, "{") {
		return 0, 0, nil
	}
	var best []int    // its opening brace, commas and closing brace
	var stack [][]int // the same of those that are still open
	for i := 0; i < len(flat); i++ {
		top := len(stack) - 1
		c := flat[i]
		switch {
		case c == '\\':
			i++
		case c == '{':
			stack = append(stack, []int{i})
		case c == ',' && top >= 0:
			stack[top] = append(stack[top], i)
		case c == '}' && top >= 0:
			group := append(stack[top], i)
			stack = stack[:top]
			if (best == nil || group[0] < best[0]) && (len(group) > 2 || sequence(flat[group[0]+1:i], 1) != nil) {
				best = group
			}
		}
	}
	if best == nil {
		return 0, 0, nil
	}
	start, end = best[0], best[len(best)-1]
	if len(best) == 2 {
		return start, end, sequence(flat[start+1:end], maxBraces)
	}
	for i := 1; i < len(best); i++ {
		choices = append(choices, flat[best[i-1]+1:best[i]])
	}
	return start, end, choices
}

// sequence returns the first items of 1..9 or a..z, and nil for other text.
func sequence(text string, most int) (items []string) {
	const longest = 64
	from, rest, ok := strings.Cut(text[:min(len(text), longest)], "..")
	if !ok {
		return nil
	}
	to, _, stepped := strings.Cut(rest, "..")
	first, errFirst := strconv.Atoi(from)
	last, errLast := strconv.Atoi(to)
	format := strconv.Itoa
	switch {
	case errFirst == nil && errLast == nil && stepped:
		return []string{string(markNumber)}
	case errFirst == nil && errLast == nil:
	case len(from) == 1 && len(to) == 1:
		first, last = int(from[0]), int(to[0])
		format = func(c int) string { return string([]byte{'\\', byte(c)}) }
	default:
		return nil
	}
	step := 1
	if last < first {
		step = -1
	}
	for n := first; len(items) < most; n += step {
		items = append(items, format(n))
		if n == last {
			break
		}
	}
	return items
}
