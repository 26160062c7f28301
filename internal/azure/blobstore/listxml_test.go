package blobstore_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

const (
	modified = "<Last-Modified>Tue, 01 Jan 2030 10:00:00 GMT</Last-Modified>"
	// awkwardListing has what storage may write in a listing, in each way that it may.
	awkwardListing = "\ufeff" + `<?xml version="1.0" encoding="utf-8"?>
<EnumerationResults ServiceEndpoint="https://a.blob.core.windows.net/" ContainerName="c"><Prefix/><Marker>old</Marker>
<Blobs>
  <Blob><Name> a&amp;&lt;b&#x3E;&#39;%41+é </Name><VersionId>2</VersionId><IsCurrentVersion>true</IsCurrentVersion>
    <Properties>` + modified + `<Etag>&quot;0x1&quot;</Etag><Content-Length>5000000000</Content-Length><Content-MD5 /><AccessTier>Cool</AccessTier></Properties>
    <Metadata><Name>other</Name><Deleted>true</Deleted><hdi_isfolder>true</hdi_isfolder></Metadata>
    <Tags><TagSet><Tag><Key>k</Key><Value/></Tag></TagSet></Tags><OrMetadata /></Blob>
  <Blob><Name Encoded="true">b%EF%BF%BF%25</Name><Properties>` + modified + `<Content-Length>0</Content-Length></Properties><Metadata/></Blob>
  <Blob><Name>c</Name><Metadata><HDI_IsFolder>True</HDI_IsFolder></Metadata><Properties><Content-Length>0</Content-Length></Properties></Blob>
  <BlobPrefix><Name>c/</Name><Properties><ResourceType>directory</ResourceType></Properties></BlobPrefix>
  <Blob><Name>d</Name><Snapshot>1</Snapshot><Properties><Content-Length>1</Content-Length></Properties></Blob>
  <Blob><Name>d</Name><VersionId>1</VersionId><Properties><Content-Length>2</Content-Length></Properties></Blob>
</Blobs><NextMarker>2!a&amp;b</NextMarker></EnumerationResults>`
)

// listFrom lists a server that is not tried more than twice.
func listFrom(t *testing.T, serve http.HandlerFunc) func() (blobstore.Page, error) {
	server := httptest.NewServer(serve)
	t.Cleanup(server.Close)
	account, client := auth.Development(0), auth.NewClient("")
	account.Endpoint = server.URL + "/" + account.Name
	client.Options.Retry.MaxRetries, client.Options.Retry.MaxRetryDelay = 1, time.Microsecond
	azure, err := blobstore.Connect(account, client)
	if err != nil {
		t.Fatal(err)
	}
	return func() (blobstore.Page, error) {
		return azure.Container("c").List(t.Context(), blobstore.Query{WithRetained: true})
	}
}

func TestAListingIsDecodedAfterABusyOrBrokenTry(t *testing.T) {
	at := time.Date(2030, 1, 1, 10, 0, 0, 0, time.UTC)
	for _, busy := range []bool{true, false} {
		var tried atomic.Bool
		got, err := listFrom(t, func(w http.ResponseWriter, _ *http.Request) {
			switch {
			case tried.Swap(true):
				fmt.Fprintf(w, "%s", awkwardListing)
			case busy:
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				fmt.Fprint(w, awkwardListing[:len(awkwardListing)*3/4])
			}
		})()
		want := blobstore.Page{
			Blobs: []blobstore.Blob{
				{Name: " a&<b>'%41+é ", Bytes: 5e9, ETag: "0x1", WrittenAt: at, Tier: blobstore.Cool, TierSince: at},
				{Name: "b\uffff%", WrittenAt: at},
			},
			Directories: []blobstore.Blob{{Name: "c/", Unslashed: true}}, Folders: []string{"c/"},
			Retained: []blobstore.Retained{{Blob: blobstore.Blob{Name: "d", Bytes: 2}, Kind: blobstore.PreviousVersion, ID: "1"}},
			Marker:   "2!a&b", Last: "d", Throttled: busy,
		}
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Error(diff, err)
		}
	}
}

func TestAnAnswerThatIsNotAWholeListingFails(t *testing.T) {
	var body atomic.Pointer[string]
	list := listFrom(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, *body.Load()) })
	bodies := []string{"<html><body>Sign in</body></html>", "<>"}
	for old, damaged := range map[string]string{
		"5000000000": "5 GB", "Tue, 01": "Tue 01", "&lt;": "&less;", "%EF": "%E-", "<Name>d</Name>": "", "<Name>c</Name>": "<Name><![CDATA[c]]></Name>",
	} {
		bodies = append(bodies, strings.Replace(awkwardListing, old, damaged, 1))
	}
	for length := len(awkwardListing) - 1; length >= 0; length -= 13 {
		bodies = append(bodies, awkwardListing[:length])
	}
	for _, text := range bodies {
		body.Store(&text)
		if page, err := list(); err == nil || len(page.Blobs) > 0 {
			t.Fatalf("%q gave %+v, %v", text, page, err)
		}
	}
}

func TestAPageOutOfOrderDoesNotSayWhereTheListingIs(t *testing.T) {
	page, err := listFrom(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, strings.Replace(awkwardListing, "<Name>c</Name>", "<Name>C</Name>", 1))
	})()
	if err != nil || page.Last != "" || len(page.Blobs) != 2 {
		t.Errorf("got %+v, %v", page, err)
	}
}
