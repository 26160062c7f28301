package main

import (
	"context"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/deltaledger/deltaledger/handler"
	"github.com/deltaledger/deltaledger/internal/settings"
)

type serveCommand struct{}

func (*serveCommand) Run(ctx context.Context) error {
	s, err := loadSettings(settings.Everything)
	if err != nil {
		return err
	}
	port := os.Getenv("FUNCTIONS_CUSTOMHANDLER_PORT")
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return usagef("FUNCTIONS_CUSTOMHANDLER_PORT is %.40q: give a port number, or let `func start` run this command", port)
	}
	// The host marks whatever reaches standard error as an error.
	log := handler.NewLogger(os.Stdout)
	e, err := connectEngine(s, log)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		return err
	}
	log.Info("listening", "address", listener.Addr().String(), "release", version, "mode", s.VacuumSettings.Mode)
	for _, warning := range s.Warnings {
		log.Warn(warning)
	}
	server := &http.Server{
		Handler: handler.New(e), ReadHeaderTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		// The invocations are cancelled too, and only record what they did.
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
		defer cancel()
		return server.Shutdown(closing)
	}
}
