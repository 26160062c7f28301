package page

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/report/bill"
	"github.com/deltaledger/deltaledger/internal/report/explain"
	"github.com/deltaledger/deltaledger/internal/report/format"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/ledger"
)

const recentVacuums = 10

type tableView struct {
	ledger.Row
	Total                 bill.Sum
	Home, Back, OwnerLink string
	Sentence, Prices      string
	Chart                 *chart
	Forecast              forecast
	Vacuums               []schema.Point
	Holds                 []holdView
	Remarks               []format.Remark
	// Notes say what the app does with the table, and what a person can.
	Notes []string
	// UniForm means that the table's writers keep Iceberg's metadata beside the log.
	UniForm bool
}

type forecast struct {
	Days               []forecastDay
	Complete, TimedOut bool
}

type forecastDay struct {
	explain.Day
	Label   string
	Percent float64
}

func (s *server) tablePage(ctx context.Context, query url.Values, body *bytes.Buffer) (string, error) {
	if query.Get("account") == "" || query.Get("table") == "" {
		return "", badRequest("give account and table")
	}
	partition, err := s.Ledger.OpenKnown(ctx, address.Of(strings.ToLower(query.Get("account")), query.Get("table")))
	if err != nil {
		return "", err
	}
	list, _ := selectionOf(query) // it is only the way back
	row, now := partition.Row(), s.Now()
	view := tableView{
		Row: row, Total: bill.Total([]ledger.Row{row}, s.prices), Sentence: format.Sentence(row, now), Prices: bill.PricesText(s.prices, bill.BilledOf(row)),
		Home: list.cleared().link(""), Back: list.link(""), OwnerLink: list.cleared().link("", "owner", row.Owner),
		Remarks: bill.Remarks(row), UniForm: partition.Totals().Delta.IsUniForm(classify.Iceberg),
	}

	var points []schema.Point
	var reads errgroup.Group
	reads.Go(func() (err error) {
		points, err = partition.History(ctx)
		return err
	})
	reads.Go(func() error {
		orders, err := s.Ledger.Orders(ctx)
		if err != nil {
			return err
		}
		view.Notes = []string{explain.AutomaticVacuum(orders, row), format.LastPlan(row), explain.Reclaim(orders, row)}
		view.Holds, err = s.holds(ctx, orders, partition.Table())
		return err
	})
	if row.Status == schema.StatusOK { // in any other status nothing becomes reclaimable
		reads.Go(func() (err error) {
			view.Forecast, err = s.forecast(ctx, partition)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return "", err
	}
	for _, point := range slices.Backward(points) {
		if point.Change == schema.Vacuumed && len(view.Vacuums) < recentVacuums {
			view.Vacuums = append(view.Vacuums, point)
		}
	}
	view.Chart = draw(points, row, now)
	return html, templates().ExecuteTemplate(body, "table.html", view)
}

// NextVacuum is when the app will next delete something, or empty. The row's NextVacuumAt
// is only when it will next look, which it also does for files that a pin keeps.
func (v tableView) NextVacuum() string {
	switch days := v.Forecast.Days; {
	case v.VacuumMode != string(schema.Delete) || v.NextVacuumAt.IsZero():
		return ""
	case v.ReclaimableFiles > 0:
		return classify.Moment(v.NextVacuumAt)
	case len(days) == 0:
		return ""
	case days[0].Day.Day.After(v.NextVacuumAt):
		return days[0].Label
	}
	return classify.Moment(v.NextVacuumAt)
}

// Retention is in days, if it is a whole number of them.
func (v tableView) Retention() string {
	return format.Period(time.Duration(v.RetentionHours * float64(time.Hour)))
}

// forecast is the slowest read, and the page is of use without it.
func (s *server) forecast(ctx context.Context, partition *ledger.Partition) (forecast, error) {
	days, complete, err := explain.Forecast(ctx, partition)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return forecast{TimedOut: true}, nil
	}
	var busiest int64
	for _, day := range days {
		busiest = max(busiest, day.Bytes)
	}
	f := forecast{Complete: complete}
	for _, day := range days {
		f.Days = append(f.Days, forecastDay{day, format.Day(day.Day, s.Now()), percent(day.Bytes, busiest)})
	}
	return f, err
}
