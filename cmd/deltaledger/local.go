package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/handler"
	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/azurite"
	"github.com/deltaledger/deltaledger/internal/dev/demo"
	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/dev/funchost"
	"github.com/deltaledger/deltaledger/internal/report/page"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/ledger"
)

type demoCommand struct {
	Serve bool `help:"Keep the drift page up afterwards, until Ctrl-C."`
}

func (*demoCommand) Help() string {
	return "Needs Node.js. Azurite is installed in your cache folder on first use.\n\n" + examples("demo", "demo --serve")
}

func (c *demoCommand) Run(ctx context.Context) error {
	emulator, err := azurite.Start(ctx, azurite.Options{Notice: os.Stderr})
	if err != nil {
		return err
	}
	defer emulator.Stop()
	stage, err := demo.NewStage(ctx, emulator, os.Stdout)
	if err != nil {
		return err
	}
	defer stage.Host.Close()
	if err := stage.Play(ctx, func(ledger.Row) {}); err != nil || !c.Serve {
		return err
	}
	fmt.Printf("\nThe drift page is at %s%s until Ctrl-C.\n", stage.Host.URL, page.Root)
	<-ctx.Done()
	return nil
}

type devCommand struct {
	Port       int           `default:"7071" help:"The port of func start, or of the stand-in host (0 for any)."`
	Standalone bool          `help:"Run the app in this process, even if func is installed."`
	Every      time.Duration `default:"1s" help:"How often to check Azurite for changes."`
}

func (*devCommand) Help() string {
	return "Starts Azurite in memory if none is running, and makes the container lake in it. With --standalone, or without func, it also runs the app.\n\n" +
		examples("dev", "dev --standalone --port 8080")
}

func devSettings() (*settings.Settings, error) {
	const development = "UseDevelopmentStorage=true"
	text, err := settings.Read()
	if err != nil {
		return nil, usageError{err}
	}
	text.LakeStorage = cmp.Or(text.LakeStorage, development)
	text.HostStorage = cmp.Or(text.HostStorage, text.LakeStorage)
	s, err := text.Parse(settings.Everything)
	if err != nil {
		return nil, usageError{err}
	}
	u, err := url.Parse(s.Lake[0].Endpoint)
	isLocal := err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
	if !isLocal || len(s.Lake) > 1 {
		return nil, usagef("dev watches one Azurite on this machine; set LAKE_STORAGE to %s", development)
	}
	return s, nil
}

func (c *devCommand) Run(ctx context.Context) error {
	if c.Every <= 0 {
		return usagef("--every must be more than zero")
	}
	s, err := devSettings()
	if err != nil {
		return err
	}
	if s.Lake[0].Endpoint == auth.Development(auth.DevelopmentBlobPort).Endpoint && !azurite.Listening(auth.DevelopmentBlobPort) {
		// People's own writers may speak a newer API version than Azurite knows.
		emulator, err := azurite.Start(ctx, azurite.Options{Ports: azurite.DefaultPorts, Notice: os.Stderr, Extra: []string{"--skipApiVersionCheck"}})
		if err != nil {
			return err
		}
		defer emulator.Stop()
		fmt.Println("Started Azurite. It keeps its data in memory, until dev ends.")
	}
	account, err := blobstore.Connect(s.Lake[0], auth.NewClient(""))
	if err != nil {
		return err
	}
	log := slog.New(devlake.Quiet(slog.NewTextHandler(os.Stdout, nil), "sweep"))
	hostURL, work := fmt.Sprintf("http://127.0.0.1:%d", c.Port), func() error { return nil }
	if _, err := exec.LookPath("func"); c.Standalone || err != nil && !azurite.Listening(c.Port) {
		host, err := standIn(s, log, strings.TrimPrefix(hostURL, "http://"))
		if err != nil {
			return err
		}
		defer host.Close()
		hostURL, work = host.URL, func() error { return errors.Join(host.Drain(ctx), host.Fire(ctx), host.Drain(ctx)) }
		fmt.Printf("Standing in for the Functions host, with VACUUM_MODE=%s.\n", s.VacuumSettings.Mode)
	} else {
		fmt.Println("Posting events to `func start`; run that in the repository root, or use --standalone.")
	}
	fmt.Printf("Watching %s. The drift page is at %s%s\n", s.Lake[0].Endpoint, hostURL, page.Root)
	if err := offerContainer(ctx, s.Lake[0]); err != nil {
		log.Warn("no container was made", "error", err)
	}

	watcher, lastTrouble := devlake.NewWatcher(s.Lake[0].Name, account, time.Now), ""
	for ticks := time.Tick(c.Every); ; {
		events, err := watcher.Poll(ctx, hostURL)
		if events > 0 {
			log.Info("posted", "events", events)
		}
		trouble := ""
		if err = errors.Join(err, work()); err != nil {
			trouble = err.Error()
		}
		if trouble != "" && trouble != lastTrouble && ctx.Err() == nil {
			log.Warn("will try again", "error", trouble)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
			lastTrouble = trouble
		}
	}
}

const devContainer = "lake"

const devSnippet = `
The container %[1]s is ready. To write a table to it, run this in Python after "pip install deltalake pyarrow":

import os, deltalake, pyarrow
os.environ["AZURITE_BLOB_STORAGE_URL"] = "http://127.0.0.1:%[2]d"
for n in range(3):
    deltalake.write_deltalake("az://%[1]s/orders", pyarrow.table({"id": [n]}), mode="overwrite", storage_options={"use_emulator": "true"})

`

// offerContainer makes a container in Azurite's own account, and shows how to write to it.
func offerContainer(ctx context.Context, account auth.Account) error {
	endpoint, err := url.Parse(account.Endpoint)
	if err != nil || account.Name != auth.DevelopmentAccount {
		return err
	}
	port, err := strconv.Atoi(endpoint.Port())
	if err != nil {
		return fmt.Errorf("%s has no port: %w", account.Endpoint, err)
	}
	if _, err := devlake.NewWriter(ctx, port, devContainer); err != nil {
		return err
	}
	fmt.Printf(devSnippet, devContainer, port)
	return nil
}

func standIn(s *settings.Settings, log *slog.Logger, address string) (*funchost.Local, error) {
	e, err := connectEngine(s, log)
	if err != nil {
		return nil, err
	}
	return funchost.StartLocal(handler.New(e), address)
}
