package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/deltaledger/deltaledger/internal/dev/funchost"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheHostFindsTheFourFunctions(t *testing.T) {
	app, err := funchost.Load("../..")
	must(t, err)
	if diff := cmp.Diff(funchost.Builtin(), app); diff != "" {
		t.Errorf("the built-in app differs from the files (-built in +files):\n%s", diff)
	}
}

// published applies .funcignore as Core Tools does: a line is a prefix that ends
// at a word boundary, and a line with "!" wins wherever it stands.
func published(rules string, paths []string) (kept []string) {
	wildcards := strings.NewReplacer(`\*\*`, `.+`, `\*`, `[^/]+`)
	for _, path := range paths {
		var ignored, wanted bool
		for rule := range strings.Lines(rules) {
			rule, negated := strings.CutPrefix(strings.TrimSpace(rule), "!")
			if rule != "" && rule[0] != '#' && regexp.MustCompile(`^`+wildcards.Replace(regexp.QuoteMeta(rule))+`\b`).MatchString(path) {
				ignored, wanted = ignored || !negated, wanted || negated
			}
		}
		if wanted || !ignored {
			kept = append(kept, path)
		}
	}
	slices.Sort(kept)
	return slices.Compact(kept)
}

func TestOnlyTheAppIsPublished(t *testing.T) {
	t.Chdir("../..")
	rules, err := os.ReadFile(".funcignore")
	must(t, err)
	app := slices.Sorted(maps.Keys(functionApp("")))
	paths := append([]string{".env", "dist/deltaledger-1-linux-amd64.tar.gz", "__azurite_db_blob__.json", "Sweep/notes.txt"}, app...)
	must(t, fs.WalkDir(os.DirFS("."), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && path != binary+".exe" {
			paths = append(paths, path)
		}
		return err
	}))
	if diff := cmp.Diff(app, published(string(rules), paths)); diff != "" {
		t.Errorf("published files (-want +got):\n%s", diff)
	}
}

func TestTheZipMarksTheBinaryExecutable(t *testing.T) {
	t.Chdir("../..")
	data, err := zipped(functionApp("go.mod"))
	must(t, err)
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	var executable []string
	for _, file := range archive.File {
		if file.Mode()&0o111 != 0 {
			executable = append(executable, file.Name)
		}
	}
	if want := []string{funchost.Builtin().Executable}; !slices.Equal(executable, want) || len(archive.File) != 6 {
		t.Errorf("of %d entries, %v are executable; want %v of 6", len(archive.File), executable, want)
	}
}

func TestTheRootDefinitionIsThatOfBlobEvents(t *testing.T) {
	root, err := os.ReadFile("../../function.json")
	must(t, err)
	folder, err := os.ReadFile("../../BlobEvents/function.json")
	must(t, err)
	if diff := cmp.Diff(string(folder), string(root)); diff != "" {
		t.Errorf("(-BlobEvents +root):\n%s", diff)
	}
}

func TestNothingIsPublishedButAFreshBinaryForLinux(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the stand-ins are shell scripts")
	}
	for build, want := range map[string]string{
		`echo "$GOOS/$GOARCH" >deltaledger`: "linux/amd64 azure functionapp publish acme --custom\n",
		"exit 1":                            "",
	} {
		dir := t.TempDir()
		t.Chdir(dir)
		t.Setenv("PATH", dir)
		for name, script := range map[string]string{"go": build, "func": `read built <deltaledger; echo "$built $*" >published`, binary: "# for this machine"} {
			must(t, os.WriteFile(name, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
		}
		err := run([]string{"publish", "acme"})
		if got, _ := os.ReadFile("published"); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("after %q, it published %q (%v), want %q", build, got, err, want)
		}
	}
}
