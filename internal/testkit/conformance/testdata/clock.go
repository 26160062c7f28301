package main

import (
	"encoding/binary"
	"os"
	"time"
)

var clockFile, _ = os.Open(os.Getenv("CONFORMANCE_CLOCK"))

// skippedNow stands in for time.Now in the command that the suite builds. Go ignores a preloaded library.
func skippedNow() time.Time {
	var seconds [8]byte
	if _, err := clockFile.ReadAt(seconds[:], 0); err != nil {
		panic(err)
	}
	return time.Now().Add(time.Duration(binary.NativeEndian.Uint64(seconds[:])) * time.Second)
}
