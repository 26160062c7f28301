package main

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/deltaledger/deltaledger/internal/settings"
)

// decodeTime reads every TIME: a date, which means its start in UTC, or RFC 3339.
// A flag with the tag "past" also takes a duration, which means that long ago.
func decodeTime(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("time", &text); err != nil {
		return err
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, strings.TrimSpace(text)); err == nil && at.Year() > 1 {
			target.Set(reflect.ValueOf(at))
			return nil
		}
	}
	fault := fmt.Errorf("%.40q is not a time; write a date such as 2027-03-31 (UTC), or 2027-03-31T18:00:00Z", text)
	if ctx.Value == nil || !ctx.Value.Tag.Has("past") {
		return fault
	}
	ago, err := settings.ParseDuration(text)
	if err != nil {
		return fmt.Errorf("%w, or a duration such as 30d, which means that long ago", fault)
	}
	target.Set(reflect.ValueOf(time.Now().Add(-ago).UTC()))
	return nil
}
