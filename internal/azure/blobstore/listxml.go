package blobstore

import (
	"bufio"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// entry is one element of a listing.
type entry struct {
	Blob
	// isPrefix means that it stands for all the names that begin with its own.
	isPrefix bool
	// hasType means that it says whether it is a file, as only a hierarchical namespace does.
	hasType, isFolder bool

	snapshot, version, deletionID string
	isCurrent, isDeleted          bool
	deletedAt                     time.Time
	daysLeft                      int64
}

// listingDecoder reads the XML of List Blobs as it arrives. The SDK's decoder takes longer
// than storage takes to send a page, holds all of it, and drops deletion ids.
// After its first error, every call does nothing.
type listingDecoder struct {
	in  *bufio.Reader
	err error
	// tag is what stood between the last < and >, and text what stood before it.
	tag, text []byte
	// Neighbours are often written in the same second.
	lastTimeText string
	lastTime     time.Time
}

// decodeListing calls take for each entry, in order, and returns the next marker. It fails unless the listing is whole.
func decodeListing(body io.Reader, take func(*entry)) (marker string, _ error) {
	d := &listingDecoder{in: bufio.NewReaderSize(body, 32<<10)}
	if d.readTag(); d.err == nil && string(d.name()) != "EnumerationResults" {
		d.fail(fmt.Errorf("it begins with <%.40s>", d.tag))
	}
	var e entry
	d.children(func(name []byte) {
		switch string(name) {
		case "NextMarker":
			marker = string(d.value())
		case "Blobs":
			d.children(func(name []byte) {
				if e = (entry{isPrefix: string(name) == "BlobPrefix"}); !e.isPrefix && string(name) != "Blob" {
					d.skip()
				} else if d.entry(&e); d.err == nil {
					take(&e)
				}
			})
		default:
			d.skip()
		}
	})
	if d.err != nil {
		return "", fmt.Errorf("the answer is not a whole listing: %w", d.err)
	}
	return marker, nil
}

func (d *listingDecoder) entry(e *entry) {
	var tier string
	var tierChangedAt time.Time
	property := func(name []byte) {
		switch string(name) {
		case "Last-Modified":
			e.WrittenAt = d.time()
		case "Etag":
			e.ETag = string(bytes.Trim(d.value(), `"`))
		case "Content-Length":
			e.Bytes = d.number()
		case "AccessTier":
			if value := d.value(); string(value) != "Hot" {
				tier = string(value)
			}
		case "AccessTierChangeTime":
			tierChangedAt = d.time()
		case "ResourceType":
			e.hasType, e.isFolder = true, d.is("directory") || e.isFolder
		case "DeletedTime":
			e.deletedAt = d.time()
		case "RemainingRetentionDays":
			e.daysLeft = d.number()
		default:
			d.skip()
		}
	}
	d.children(func(name []byte) {
		switch string(name) {
		case "Name":
			e.Name = d.blobName()
		case "Properties":
			d.children(property)
		case "Metadata":
			d.children(func(key []byte) {
				marksFolder := bytes.EqualFold(key, []byte(folderKey))
				e.isFolder = d.is("true") && marksFolder || e.isFolder
			})
		case "Snapshot":
			e.snapshot = string(d.value())
		case "VersionId":
			e.version = string(d.value())
		case "DeletionId":
			e.deletionID = string(d.value())
		case "IsCurrentVersion":
			e.isCurrent = d.is("true")
		case "Deleted":
			e.isDeleted = d.is("true")
		default:
			d.skip()
		}
	})
	if e.Name == "" {
		d.fail(errors.New("an entry has no name"))
	}
	e.Blob, e.isFolder = e.inTier(tier, tierChangedAt), e.Bytes == 0 && (e.isFolder || strings.HasSuffix(e.Name, "/"))
}

// blobName undoes the percent-encoding of a name that XML cannot carry.
func (d *listingDecoder) blobName() string {
	encoded := bytes.Contains(d.tag, []byte(`Encoded="true"`)) || bytes.Contains(d.tag, []byte(`Encoded='true'`))
	name := string(d.value())
	if !encoded {
		return name
	}
	name, err := url.QueryUnescape(name)
	d.fail(err)
	return name
}

func (d *listingDecoder) is(word string) bool { return bytes.EqualFold(d.value(), []byte(word)) }

func (d *listingDecoder) number() int64 {
	text := bytes.TrimSpace(d.value())
	if len(text) == 0 {
		return 0
	}
	number, err := strconv.ParseInt(string(text), 10, 64)
	d.fail(err)
	return number
}

func (d *listingDecoder) time() time.Time {
	text := d.value()
	if len(text) == 0 {
		return time.Time{}
	}
	if string(text) != d.lastTimeText {
		d.lastTimeText = string(text)
		at, err := time.Parse(time.RFC1123, d.lastTimeText)
		d.fail(err)
		d.lastTime = at.UTC()
	}
	return d.lastTime
}

func (d *listingDecoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// children calls read at the start of each child of the element that has just begun. Read must go through that child.
func (d *listingDecoder) children(read func(name []byte)) {
	if d.isEmpty() {
		return
	}
	for d.readTag(); d.err == nil && d.tag[0] != '/'; d.readTag() {
		read(d.name())
	}
}

func (d *listingDecoder) skip() { d.children(func([]byte) { d.skip() }) }

// value goes through an element that holds only text. That is good until the next call.
func (d *listingDecoder) value() []byte {
	if d.isEmpty() {
		return nil
	}
	if d.readTag(); d.err == nil && d.tag[0] != '/' {
		d.fail(fmt.Errorf("<%.40s> stands in a value", d.tag))
	}
	if d.err != nil || bytes.IndexByte(d.text, '&') < 0 {
		return d.text
	}
	token, err := xml.NewDecoder(bytes.NewReader(d.text)).RawToken()
	d.fail(err)
	unescaped, _ := token.(xml.CharData)
	return unescaped
}

func (d *listingDecoder) isEmpty() bool { return d.err != nil || d.tag[len(d.tag)-1] == '/' }

func (d *listingDecoder) name() []byte {
	for i, c := range d.tag {
		if c <= ' ' || c == '/' {
			return d.tag[:i]
		}
	}
	return d.tag
}

// readTag passes over the declaration. It refuses comments and CDATA, which storage never sends.
func (d *listingDecoder) readTag() {
	for d.err == nil {
		d.text, d.tag = d.readThrough('<', d.text), d.readThrough('>', d.tag)
		switch {
		case d.err != nil:
		case len(d.tag) == 0 || d.tag[0] == '!':
			d.fail(fmt.Errorf("it has <%.40s>", d.tag))
		case d.tag[0] != '?':
			return
		}
	}
}

func (d *listingDecoder) readThrough(end byte, buffer []byte) []byte {
	text, err := d.in.ReadSlice(end)
	if err == nil {
		return append(buffer[:0], text[:len(text)-1]...)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	d.fail(err) // no value comes near the size of the buffer
	return buffer[:0]
}
