//go:build browser

package page_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/deltaledger/deltaledger/internal/report/page"
	"github.com/deltaledger/deltaledger/internal/report/scan"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

var screenshots = flag.String("screenshots", "", "a folder to save screenshots in")

type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return browser{t, ctx}
}

func run[T any](b browser, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

// follow clicks, and requires that the host accepts where that leads.
func (b browser) follow(selector string) {
	b.t.Helper()
	if response, err := chromedp.RunResponse(b.ctx, chromedp.Click(chromedp.CSS(selector))); err != nil || response.Status != 200 {
		b.t.Fatalf("%s led to %+v, %v", selector, response, err)
	}
}

func (b browser) texts(selector string) []string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[[]string](fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent.trim())`, selector)))
}

func (b browser) visible(selector string) []string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[[]string](fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.textContent.trim())`, selector)))
}

// look checks the page at both widths.
func (b browser) look(name string) {
	b.t.Helper()
	for _, width := range []int64{390, 1180} {
		run(b, chromedp.EmulateViewport(width, 600))
		if wide := run(b, chromedp.Evaluate[int64](`document.documentElement.scrollWidth`)); wide > width {
			b.t.Errorf("%s is %d wide on a screen of %d", name, wide, width)
		}
		const overflowing = `[...document.querySelectorAll("dd, dt, td")].filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.textContent)`
		if texts := run(b, chromedp.Evaluate[[]string](overflowing)); len(texts) > 0 {
			b.t.Errorf("on a screen of %d, %s has no room for %q", width, name, texts)
		}
		if *screenshots != "" {
			if err := os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, width)), run(b, chromedp.FullScreenshot(100)), 0o600); err != nil {
				b.t.Fatal(err)
			}
		}
	}
	if fetched := run(b, chromedp.Evaluate[[]string](`performance.getEntriesByType("resource").map(e => e.name)`)); len(fetched) > 0 {
		b.t.Errorf("%s fetched %v", name, fetched)
	}
}

func TestBrowser(t *testing.T) {
	r, _ := rig.OnAzurite(t)
	e, b := busyLake(r), openBrowser(t)
	wantTables := func(paths ...string) {
		t.Helper()
		for i, path := range paths {
			paths[i] = r.Container.At(path).String()
		}
		if got := b.texts("#tables a"); !slices.Equal(got, paths) {
			t.Errorf("the page lists %q, want %q", got, paths)
		}
	}
	root := serve(t, e)
	run(b, chromedp.Navigate(root+"?"+code))
	wantTables("web/clicks", "sales/orders", "finance/journal", "ops/inventory")
	b.look("lake")

	run(b, chromedp.SendKeys(chromedp.CSS("[name=q]"), "OR"))
	run(b, chromedp.SetValue(chromedp.CSS("[name=sort]"), "name"))
	b.follow("button")
	wantTables("ops/inventory", "sales/orders")

	b.follow("#tables tbody:nth-of-type(2) a")
	if sentence := b.texts("#sentence")[0]; !strings.Contains(sentence, "GB stored") || len(b.texts(".plot i.optimize")) != 4 || len(b.texts("#vacuums td")) == 0 {
		t.Errorf("the table's page says %q, with %d OPTIMIZE marks", sentence, len(b.texts(".plot i.optimize")))
	}
	run(b, chromedp.Focus(chromedp.CSS("#facts a")))
	run(b, chromedp.KeyEvent(kb.Tab))
	if details := b.visible(".plot p"); len(details) != 1 || !strings.Contains(details[0], "optimize, ") {
		t.Errorf("the Tab key shows %q of the chart", details)
	}
	b.look("table")
	b.follow("#back")
	wantTables("ops/inventory", "sales/orders")
	if heading := b.texts("#totals h2")[0]; !strings.Contains(heading, "2 of 4 tables") {
		t.Errorf("the totals are headed %q", heading)
	}

	r.NewTable(hostile).Write()
	r.Deliver(e)
	b.follow("#clear")
	b.follow("#tables tbody:last-child a")
	if title := run(b, chromedp.Title()); !strings.Contains(title, hostile) || len(b.texts("img")) > 0 {
		t.Errorf("a hostile name gave the title %q", title)
	}
	b.look("hostile")
	b.follow("#back")
	b.follow(`a[href*="status=blocked"]`)
	wantTables("finance/journal")
	b.follow("#tables a")
	b.look("held")
	b.follow("#back")
	b.follow(`a[href*="/tables?"]`)

	run(b, chromedp.Navigate(root+"/table?account=devstoreaccount1&table="+r.Container.At("old/clicks").String()+"&"+code))
	b.look("problem")
	b.follow("#search")
	b.follow("#tables a")
	if facts := b.texts("#facts")[0]; !strings.Contains(facts, "because VACUUM_EXCLUDE matches") || strings.Contains(facts, "Next vacuum") {
		t.Errorf("a table in dry run says %q", b.texts("#facts"))
	}
	b.look("dry-run")
}

func TestBrowserOnOwnersAndAttention(t *testing.T) {
	server := httptest.NewServer(pageOf(t, nil, madeRows()...))
	defer server.Close()
	b := openBrowser(t)
	want := func(selector string, texts ...string) {
		t.Helper()
		if got := b.visible(selector); !slices.Equal(got, texts) {
			t.Errorf("%s shows %q, want %q", selector, got, texts)
		}
	}
	run(b, chromedp.Navigate(server.URL+page.Root+"?sort=ratio"))
	b.look("owners")
	run(b, chromedp.EmulateViewport(390, 600))
	want("td.sorted", "4.0×", "1.2×", "1.2×", "-")
	want("#tables tbody:nth-of-type(2) code", "deltaledger release lake/finance/journal")

	run(b, chromedp.SetValue(chromedp.CSS("[name=by]"), "owner"))
	b.follow("button")
	want("#tables a", "Sales", "finance", "(no owner)")
	b.look("groups")
	b.follow("#tables a")
	want("#tables a", "lake/sales/zamówienia", "lake/sales/returns")
	b.follow("#groups")
	want("#tables a", "Sales", "finance", "(no owner)")
	b.follow("#attention")
	want("#tables a", "lake/sales/zamówienia", `raw/a"b\c\nd`)
}

func TestBrowserOnAScan(t *testing.T) {
	r, _ := rig.InMemory(t)
	e := busyLake(r)
	r.NewTable("sales/" + hostile).Write()
	r.PutFiller("raw/clicks.csv", 900e6)
	result, err := scan.Run(t.Context(), r.Root(""), scan.Options{Settings: e.Settings, Now: r.Now(), Idle: 5 * rig.Day})
	r.Must(err)
	var html bytes.Buffer
	r.Must(page.WriteScan(&html, hostile, result, e.Settings.Prices))
	file := filepath.Join(t.TempDir(), "drift.html")
	r.Must(os.WriteFile(file, html.Bytes(), 0o600))

	b := openBrowser(t)
	run(b, chromedp.Navigate("file://"+file))
	if len(b.texts("#tables tbody")) != 5 || len(b.texts("#folders tbody")) != 4 || b.texts("#other h2")[0] != "900 MB in no table" || len(b.texts("a, img, form")) > 0 {
		t.Errorf("the page is %s", b.texts("body"))
	}
	if savings, sentence := b.texts("#savings .tag"), b.texts("#sentence")[0]; !slices.Equal(savings, []string{"idle", "vacuum"}) || !strings.Contains(sentence, "finance/journal") {
		t.Errorf("the savings are %q: %s", savings, sentence)
	}
	b.look("scan")
}
