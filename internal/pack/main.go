// Pack builds the function app and the release archives. It runs from the
// repository's root, on any system:
//
//	go run ./internal/pack app            the binary, for `func start` on this machine
//	go run ./internal/pack linux          the binary, for Azure
//	go run ./internal/pack publish APP    the same, and then sends the app there
//	go run ./internal/pack dist           archives for every system, and the deployable zip
package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

const binary = "deltaledger"

type target struct{ os, arch string }

var azure = target{"linux", "amd64"}

func (t target) binary() string {
	if t.os == "windows" {
		return binary + ".exe"
	}
	return binary
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	if len(arguments) == 2 && arguments[0] == "publish" && arguments[1] != "" {
		return publish(arguments[1])
	}
	switch strings.Join(arguments, " ") {
	case "app":
		return app(target{runtime.GOOS, runtime.GOARCH})
	case "linux":
		return app(azure)
	case "dist":
		return dist()
	}
	return errors.New("give one of app, linux, dist and publish APP, where APP is the function app's name")
}

// publish builds first, because Core Tools checks neither that the binary exists nor what it was built for.
func publish(name string) error {
	tools, err := exec.LookPath("func")
	if err != nil {
		return fmt.Errorf("%w; install Azure Functions Core Tools", err)
	}
	if err := app(azure); err != nil {
		return fmt.Errorf("the build failed, so nothing was published: %w", err)
	}
	command := exec.Command(tools, "azure", "functionapp", "publish", name, "--custom")
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	return command.Run()
}

func version() string {
	described, _ := exec.Command("git", "describe", "--tags", "--always", "--dirty").Output() // there may be no git
	return cmp.Or(os.Getenv("VERSION"), strings.TrimSpace(string(described)), "dev")
}

// build makes a static binary.
func build(t target, path string) error {
	command := exec.Command("go", "build", "-trimpath", "-ldflags", "-s -w -X main.version="+version(), "-o", path, "./cmd/deltaledger")
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+t.os, "GOARCH="+t.arch), os.Stderr
	return command.Run()
}

func app(t target) error {
	// .funcignore cannot tell the two names apart.
	for _, stale := range []string{binary, binary + ".exe"} {
		if err := os.Remove(stale); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return build(t, t.binary())
}
