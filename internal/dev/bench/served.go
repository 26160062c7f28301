package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/dev/azurite"
	"github.com/deltaledger/deltaledger/internal/report/scan"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// These latencies are assumptions. A call that is not full takes its share of the time above smallCall.
const (
	smallCall      = 20 * time.Millisecond
	fullListing    = 530 * time.Millisecond
	bytesPerSecond = 100e6
)

func share(full time.Duration, n, most int) time.Duration {
	return smallCall + (full-smallCall)*time.Duration(n)/time.Duration(most)
}

// blobServer speaks as much of the blob service as a scan needs, and takes the assumed time for each call.
type blobServer struct {
	lake            *madeLake
	listings, reads atomic.Int64
	buffers         sync.Pool
}

func (s *blobServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	take := func(latency time.Duration) { time.Sleep(latency - time.Since(began)) }
	switch query := r.URL.Query(); {
	case query.Get("comp") == "list":
		s.listings.Add(1)
		limit, _ := strconv.Atoi(query.Get("maxresults"))
		page, err := s.lake.List(r.Context(), blobstore.Query{Prefix: query.Get("prefix"), Marker: query.Get("marker"), Shallow: query.Has("delimiter"), Limit: limit})
		if err != nil {
			rig.Refuse(w, http.StatusBadRequest, "InvalidQueryParameterValue")
			return
		}
		buffer, _ := s.buffers.Get().(*bytes.Buffer)
		defer s.buffers.Put(buffer)
		buffer.Reset()
		writeListing(buffer, page)
		take(share(fullListing, len(page.Blobs)+len(page.Folders), blobstore.MaxPageSize))
		_, _ = w.Write(buffer.Bytes()) // the client may have gone
	case query.Get("comp") == "properties":
		take(smallCall)
		fmt.Fprint(w, "<StorageServiceProperties/>")
	default:
		s.reads.Add(1)
		s.serveBlob(w, r, take)
	}
}

func (s *blobServer) serveBlob(w http.ResponseWriter, r *http.Request, take func(time.Duration)) {
	accountContainerName := strings.SplitN(r.URL.Path, "/", 4)
	body, blob, err := s.lake.Open(r.Context(), accountContainerName[len(accountContainerName)-1])
	if err != nil {
		take(smallCall)
		rig.Refuse(w, http.StatusNotFound, "BlobNotFound")
		return
	}
	from, to, status := int64(0), blob.Bytes-1, http.StatusOK
	if n, _ := fmt.Sscanf(r.Header.Get("X-Ms-Range"), "bytes=%d-%d", &from, &to); n > 0 {
		status = http.StatusPartialContent
	}
	w.Header().Set("Etag", `"`+blob.ETag+`"`)
	w.Header().Set("Last-Modified", blob.WrittenAt.Format(http.TimeFormat))
	w.Header().Set("Content-Length", strconv.FormatInt(to+1-from, 10))
	_, _ = io.CopyN(io.Discard, body, from) // it is in memory
	take(smallCall + time.Duration(to+1-from)*time.Second/bytesPerSecond)
	w.WriteHeader(status)
	_, _ = io.CopyN(w, body, to+1-from) // the client may have gone
}

// writeListing gives each blob the properties that Azure documents, about 800 bytes of them. No name needs escaping.
func writeListing(w *bytes.Buffer, page blobstore.Page) {
	write := func(texts ...string) {
		for _, text := range texts {
			w.WriteString(text)
		}
	}
	write(`<?xml version="1.0" encoding="utf-8"?><EnumerationResults ContainerName="lake"><Blobs>`)
	for _, blob := range page.Blobs {
		at := blob.WrittenAt.Format(http.TimeFormat)
		write("<Blob><Name>", blob.Name, "</Name><Properties><Creation-Time>", at, "</Creation-Time><Last-Modified>", at,
			"</Last-Modified><Etag>", blob.ETag, "</Etag><Content-Length>", strconv.FormatInt(blob.Bytes, 10),
			"</Content-Length><Content-Type>application/octet-stream</Content-Type><Content-Encoding /><Content-Language /><Content-CRC64 />",
			"<Content-MD5>1B2M2Y8AsgTpgAmY7PhCfg==</Content-MD5><Cache-Control /><Content-Disposition /><BlobType>BlockBlob</BlobType>",
			"<AccessTier>Hot</AccessTier><AccessTierInferred>true</AccessTierInferred><LeaseStatus>unlocked</LeaseStatus>",
			"<LeaseState>available</LeaseState><ServerEncrypted>true</ServerEncrypted></Properties><Metadata /><OrMetadata /></Blob>")
	}
	for _, folder := range page.Folders {
		write("<BlobPrefix><Name>", folder, "</Name></BlobPrefix>")
	}
	write("</Blobs><NextMarker>", page.Marker, "</NextMarker></EnumerationResults>")
}

// reportServedScan runs the real process against such a server, which shares the machine with it.
func reportServedScan(t rig.T, binary, dir string, tables, largeFiles int) {
	lake := newMadeLake(t, tables, largeFiles)
	handler := &blobServer{lake: lake, buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }}}
	server := httptest.NewServer(handler)
	defer server.Close()
	at, _ := server.Listener.Addr().(*net.TCPAddr)
	connection := (&azurite.Server{Ports: azurite.Ports{Blob: at.Port, Table: at.Port}}).ConnectionString()
	dir, err := os.MkdirTemp(dir, "empty") // so that no folder has the container's name
	must(t, err)
	var output bytes.Buffer
	took := timedInto(t, &output, dir, "env", "LAKE_STORAGE="+connection, binary, "scan", "lake", "--json")
	var result scan.Result
	must(t, json.Unmarshal(output.Bytes(), &result))
	lake.check(t, &result)
	plain := time.Duration(lake.pages()) * fullListing
	fmt.Printf("%d tables, %d blobs from a server with latency: %v, %d listing pages, %d reads; %.1f times as fast as the %d pages of one plain listing (%v); load %s\n",
		len(result.Tables), result.TotalFiles, took, handler.listings.Load(), handler.reads.Load(), plain.Seconds()/took.seconds, lake.pages(), plain, load(t))
}

func (l *madeLake) check(t rig.T, result *scan.Result) {
	if len(result.Tables) != len(l.copies) || result.TotalFiles != int64(l.blobs) || result.ReclaimableBytes != l.reclaimable {
		t.Fatalf("the scan found %d tables, %d files and %d reclaimable bytes, want %d, %d and %d: %v",
			len(result.Tables), result.TotalFiles, result.ReclaimableBytes, len(l.copies), l.blobs, l.reclaimable, result.Notes)
	}
}
