package ledger_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/deltaledger/deltaledger/ledger"
)

func ExampleNewReader() {
	// This server stands in for Table Storage. For a real account, use
	// aztables.NewServiceClient("https://ACCOUNT.table.core.windows.net", credential, nil).
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"value": [{"PartitionKey": "acme:lake", "RowKey": "1", "Table": "lake/sales/orders",
			"DriftBytes": "4874094450", "DriftBytes@odata.type": "Edm.Int64", "Status": "ok"}]}`)
	}))
	defer storage.Close()
	service, err := aztables.NewServiceClientWithNoCredential(storage.URL, nil)
	if err != nil {
		log.Panic(err)
	}

	rows, err := ledger.NewReader(service, "DeltaLedger").Rows(context.Background())
	if err != nil {
		log.Panic(err)
	}
	for _, row := range rows { // most drift first
		fmt.Printf("%s is %s, with %d bytes of drift\n", row.Table, row.Status, row.DriftBytes)
	}
	// Output: lake/sales/orders is ok, with 4874094450 bytes of drift
}
