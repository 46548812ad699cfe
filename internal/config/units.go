package config

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// ParseMegabytes reads a size such as "512m" or "1.5 GiB" as whole MiB,
// rounded up. A bare number is MiB, and every unit is a power of 1024.
func ParseMegabytes(text string) (int, error) {
	size := math.Ceil(bytesIn(text, 1<<20) / (1 << 20))
	if !(size > 0 && size <= math.MaxInt32) {
		return 0, errors.New("want a size above zero, such as 512m or 2GiB")
	}
	return int(size), nil
}

// parseBytes reads a size, of which a bare number is bytes, as in the API.
func parseBytes(text string) (int64, error) {
	size := math.Ceil(bytesIn(text, 1))
	if !(size < math.MaxInt64) {
		return 0, errors.New("want a size, such as 10MiB, or a number of bytes")
	}
	return int64(size), nil
}

// bytesIn returns NaN for what is no size. bare is the unit of a bare number.
func bytesIn(text string, bare float64) float64 {
	number, unit, rest := cutQuantity(text)
	if unit != "b" {
		unit = strings.TrimSuffix(strings.TrimSuffix(unit, "b"), "i")
	}
	scale, known := map[string]float64{"": bare, "b": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}[unit]
	if !known || rest != "" {
		return math.NaN()
	}
	return number * scale
}

// parseMilliseconds reads a duration, of which a bare number is milliseconds, as in the API.
func parseMilliseconds(text string) (int64, error) {
	if _, unit, rest := cutQuantity(text); unit == "" && rest == "" {
		text += "ms"
	}
	duration, err := ParseDuration(text)
	if err != nil || duration < time.Millisecond {
		return 0, errors.New("want a duration above zero, such as 30s or 2m, or a number of milliseconds")
	}
	return duration.Milliseconds(), nil
}

// ParseDuration reads a duration such as "1.5s", "2 min" or "1h30m". A bare
// number is seconds.
func ParseDuration(text string) (time.Duration, error) {
	var total float64
	for first := true; first || text != ""; first = false {
		number, unit, rest := cutQuantity(text)
		if unit == "" && first && rest == "" {
			unit = "s"
		}
		scale := durationUnit(unit)
		total += number * float64(scale)
		if scale == 0 || !(total < math.MaxInt64) {
			return 0, errors.New("want a duration, such as 90, 1.5s or 2m")
		}
		text = rest
	}
	return time.Duration(math.Round(total)), nil
}

func durationUnit(name string) time.Duration {
	switch name {
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	}
	return 0
}

// ParseCPUs reads a number of processors, such as "2" or "0.5".
func ParseCPUs(text string) (float64, error) {
	number, unit, rest := cutQuantity(text)
	if unit != "" || rest != "" || !(number > 0) {
		return 0, errors.New("want a number above zero, such as 2 or 0.5")
	}
	return number, nil
}

// ParseCount reads a whole number above zero.
func ParseCount(text string) (int, error) {
	count, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || count < 1 {
		return 0, errors.New("want a whole number above zero")
	}
	return count, nil
}

// cutQuantity splits off a leading number, which is NaN if there is none, and
// the letters after it, in lower case.
func cutQuantity(text string) (number float64, unit, rest string) {
	text = strings.TrimSpace(text)
	rest = strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(text[:len(text)-len(rest)], 64)
	if err != nil {
		number = math.NaN()
	}
	text = strings.TrimSpace(rest)
	rest = strings.TrimLeftFunc(text, unicode.IsLetter)
	return number, strings.ToLower(text[:len(text)-len(rest)]), strings.TrimSpace(rest)
}
