// Deltaledger keeps a ledger of what Delta tables really store on Azure, and
// vacuums them once retention has passed.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/deltaledger/deltaledger/internal/engine"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

// version is set by the linker in a release build.
var version string

type commands struct {
	Scan    scanCommand    `cmd:"" group:"Start here" help:"Show what a folder or container stores, and what you can save. Needs no ledger, and writes nothing."`
	Inspect inspectCommand `cmd:"" group:"Start here" help:"Show what one table stores, and how much of it can go. Needs no ledger, and writes nothing."`
	Drift   driftCommand   `cmd:"" group:"Start here" help:"Show the ledger: what each table stores beyond its current version."`
	Vacuum  vacuumCommand  `cmd:"" group:"Start here" help:"Delete a table's expired files now, whatever VACUUM_MODE says."`
	Hold    holdCommand    `cmd:"" group:"Start here" help:"Block every vacuum of a table, or of all that match."`

	Plan  planCommand  `cmd:"" group:"Many tables" help:"Plan a vacuum of many tables, for somebody to approve. Never deletes."`
	Apply applyCommand `cmd:"" group:"Many tables" help:"Delete the files of a plan, and no others."`
	Audit auditCommand `cmd:"" group:"Many tables" help:"Show who deleted what, over all tables."`

	Files   filesCommand   `cmd:"" group:"Look closer" help:"List a table's files and what keeps each, or write a Spark inventory."`
	Why     whyCommand     `cmd:"" group:"Look closer" help:"Say who deleted a file and how it comes back, or why it is still there."`
	History historyCommand `cmd:"" group:"Look closer" help:"Show a table's size over time, and the files deleted from it."`
	Report  reportCommand  `cmd:"" group:"Look closer" help:"Sum the ledger and its cost by owner, container or folder, now or for a past month."`

	Policy  policyCommand  `cmd:"" group:"Keep things" help:"Set retention, mode, owner and daily limits for groups of tables."`
	Pin     pinCommand     `cmd:"" group:"Keep things" help:"Keep the files of one version, or those that a stream needs."`
	Release releaseCommand `cmd:"" group:"Keep things" help:"End a hold or a pin."`
	Holds   holdsCommand   `cmd:"" group:"Keep things" help:"List holds and pins."`

	Versions versionsCommand `cmd:"" group:"The past" help:"Show how far back time travel really reaches. Needs no ledger, and writes nothing."`
	Undelete undeleteCommand `cmd:"" group:"The past" help:"Bring deleted files back from soft delete or versioning."`
	Erasure  erasureCommand  `cmd:"" group:"The past" help:"Check that deleted rows are physically gone, and list the files that still hold them."`

	Sync    syncCommand    `cmd:"" group:"Look after the ledger" help:"Find the tables under a prefix, and add or update them in the ledger. Never deletes."`
	Doctor  doctorCommand  `cmd:"" group:"Look after the ledger" help:"Check settings, reach and rights, and say what to fix."`
	Rebuild rebuildCommand `cmd:"" group:"Look after the ledger" help:"Count tables again from storage, if the ledger looks wrong."`
	Forget  forgetCommand  `cmd:"" group:"Look after the ledger" help:"Remove a dropped table from the ledger."`

	Sample     sampleCommand     `cmd:"" group:"Run" help:"Write a sample lake to a folder on this machine, to try scan on."`
	Demo       demoCommand       `cmd:"" group:"Run" help:"Play the OPTIMIZE story on a throw-away Azurite."`
	Dev        devCommand        `cmd:"" group:"Run" help:"Turn changes in Azurite into events, for func start or for the handler alone."`
	Serve      serveCommand      `cmd:"" group:"Run" help:"Run as the app. The Azure Functions host starts this."`
	Completion completionCommand `cmd:"" group:"Run" help:"Print the line that turns on completion in bash, zsh or fish."`
}

const description = `Shows what Delta tables really store on Azure, and vacuums them safely.

Drift is what a table stores beyond its current version. The ledger is deltaledger's record of each table's files, kept in Table Storage.

TABLE is container/path, an abfss://, wasbs:// or https:// URL, or a catalog name if CATALOG is set. Settings come from the environment, then from local.settings.json.

Examples:

    deltaledger scan ./lake
    deltaledger inspect ./lake/orders --risks
    deltaledger sync lake/sales && deltaledger drift
    deltaledger vacuum lake/sales/orders --dry-run

Exit status: 0 done, 1 failed, 2 bad usage, 3 refused, 4 the check did not pass. --version prints the version.`

const (
	exitFailed  = 1
	exitUsage   = 2
	exitRefused = 3
	exitCheck   = 4
)

// usageError is a mistake in the command line or the settings.
type usageError struct{ error }

// checkError means that the command worked, and the check that it was asked to make did not pass.
type checkError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	err := run(ctx, os.Args[1:])
	if err == nil {
		return
	}
	status, message := exitFailed, err.Error()
	_, badOrder := errors.AsType[*engine.BadOrder](err)
	if _, bad := errors.AsType[usageError](err); bad || badOrder {
		status = exitUsage
	} else if _, failed := errors.AsType[checkError](err); failed {
		status = exitCheck
	} else if _, refused := errors.AsType[*vacuum.Refusal](err); refused {
		status, message = exitRefused, "refused: "+message
	} else if ctx.Err() != nil {
		message = "interrupted; what was done is recorded, so run the same command again to finish"
	}
	fmt.Fprintln(os.Stderr, "deltaledger:", format.Plain(strings.ReplaceAll(message, "\n", "; ")))
	os.Exit(status)
}

func run(ctx context.Context, args []string) error {
	if info, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(version, info.Main.Version)
	}
	parser, err := kong.New(new(commands), kong.Name("deltaledger"), kong.Description(description),
		kong.TypeMapper(reflect.TypeFor[time.Time](), kong.MapperFunc(decodeTime)), kong.BindTo(ctx, (*context.Context)(nil)),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 110}))
	if err != nil {
		return err
	}
	kongplete.Complete(parser, predictors(ctx)) // which exits if a shell is asking
	if len(args) == 0 {
		parser.Exit = func(int) { os.Exit(exitUsage) }
		args = []string{"--help"}
	} else if args[0] == "help" {
		args = append(args[1:], "--help")
	}
	parsed, err := parser.Parse(args)
	if err != nil {
		// The parser has no such flag, since some commands have a --version of their own.
		if slices.Contains(args, "--version") && (args[0] == "--version" || strings.Contains(err.Error(), "unknown flag --version")) {
			fmt.Println("deltaledger", version)
			return nil
		}
		return usagef("%w (see --help)", err)
	}
	err = withSuggestion(ctx, parsed, parsed.Run())
	warnOfNoLedger(ctx, err)
	asJSON := slices.ContainsFunc(parsed.Flags(), func(flag *kong.Flag) bool { return flag.Name == "json" && flag.Target.Bool() })
	if _, refused := errors.AsType[*vacuum.Refusal](err); refused && asJSON && !shown {
		return errors.Join(err, format.JSON(os.Stdout, struct {
			Refused bool
			Reason  string
		}{true, err.Error()}))
	}
	return err
}

// examples formats a command's help.
func examples(lines ...string) string {
	return "Examples:\n\n    deltaledger " + strings.Join(lines, "\n    deltaledger ")
}
