package main

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/sample"
	"github.com/deltaledger/deltaledger/internal/schema"
)

type sampleCommand struct {
	Dir string `arg:"" help:"A new or empty folder."`
}

func (*sampleCommand) Help() string {
	return examples("sample ./sample-lake", "scan ./sample-lake")
}

func (c *sampleCommand) Run() error {
	sparse, err := sample.Write(c.Dir, time.Now())
	if errors.Is(err, fs.ErrExist) {
		return usagef("%q is not empty: give a new folder, or remove that one", c.Dir)
	}
	if err != nil {
		return fmt.Errorf("write the sample lake: %w", err)
	}
	size := "Its files are a thousandth of a real lake's size"
	if sparse {
		size = "Its files are sparse: they look like gigabytes, and take a few megabytes of disk"
	}
	fmt.Print(line("Wrote a sample lake. %s.", size) + line("Next: deltaledger scan %s", schema.ShellQuote(c.Dir)))
	return nil
}
