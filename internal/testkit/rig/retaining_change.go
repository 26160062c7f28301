package rig

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// retainedEntry is something that was deleted or overwritten. DeletedAt is zero
// for a version or a snapshot that is not soft-deleted.
type retainedEntry struct {
	blobstore.Retained
	content string           // its name in the attic
	inside  []*retainedEntry // of a folder
}

func (a *RetainingAccount) now() time.Time { return a.rig.Now().UTC().Truncate(time.Second) }

// newID sorts by time, and has the form of a version id or a deletion id.
func (a *RetainingAccount) newID() string {
	if a.serial++; a.kind.Hierarchical {
		return strconv.Itoa(1e9 + a.serial)
	}
	return fmt.Sprintf("%s.%07dZ", a.now().Format("2006-01-02T15:04:05"), a.serial)
}

// softDelete starts the retention of an entry. With none, it expires at once.
func (a *RetainingAccount) softDelete(entry *retainedEntry) {
	entry.DeletedAt, entry.ExpiresAt = a.now(), a.now().AddDate(0, 0, a.kind.SoftDeleteDays)
}

func (a *RetainingAccount) expire() {
	a.retained = slices.DeleteFunc(a.retained, func(e *retainedEntry) bool { return !e.ExpiresAt.IsZero() && !a.now().Before(e.ExpiresAt) })
}

func (a *RetainingAccount) find(name string, match func(*retainedEntry) bool) *retainedEntry {
	if i := slices.IndexFunc(a.retained, func(e *retainedEntry) bool { return e.Name == name && match(e) }); i >= 0 {
		return a.retained[i]
	}
	return nil
}

func (a *RetainingAccount) forget(entry *retainedEntry) {
	a.retained = slices.DeleteFunc(a.retained, func(e *retainedEntry) bool { return e == entry })
}

func (a *RetainingAccount) stat(ctx context.Context, name string) (blobstore.Blob, error) {
	found, err := a.direct.Stat(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = refusal(http.StatusNotFound, "BlobNotFound")
	}
	found.WrittenAt = cmp.Or(a.oldTimes[name], found.WrittenAt)
	return found, err
}

// copyBlob copies within Azurite, which refuses a source in Archive.
func copyBlob(ctx context.Context, from Emulator, source string, to Emulator, target string, tier blobstore.Tier) (err error) {
	if tier == blobstore.Archive {
		err = from.SetTier(ctx, source, blobstore.Hot)
	}
	if err == nil {
		_, err = to.Client.NewBlobClient(target).StartCopyFromURL(ctx, from.Client.NewBlobClient(source).URL(), nil)
	}
	if err == nil && tier != blobstore.Hot {
		err = errors.Join(from.SetTier(ctx, source, tier), to.SetTier(ctx, target, tier))
	}
	return err
}

// save copies a live blob to the attic, as what its delete would leave.
func (a *RetainingAccount) save(ctx context.Context, live blobstore.Blob) (*retainedEntry, error) {
	id := a.newID()
	entry := &retainedEntry{Retained: blobstore.Retained{Blob: live, Kind: blobstore.SoftDeletedFile}, content: id}
	switch {
	case a.kind.Versioning:
		entry.Kind, entry.ID = blobstore.PreviousVersion, cmp.Or(a.versions[live.Name], id)
	case a.kind.Hierarchical:
		entry.ID = id
		fallthrough
	default:
		a.softDelete(entry)
	}
	return entry, copyBlob(ctx, a.live, live.Name, a.attic, id, live.Tier)
}

// take deletes a live blob, and returns what that leaves.
func (a *RetainingAccount) take(ctx context.Context, live blobstore.Blob) (*retainedEntry, error) {
	entry, err := a.save(ctx, live)
	if err == nil {
		err = a.live.Remove(ctx, live.Name)
	}
	if err == nil {
		delete(a.oldTimes, live.Name)
	}
	return entry, err
}

func (a *RetainingAccount) delete(ctx context.Context, name string, r *http.Request) error {
	if id := r.URL.Query().Get("versionid"); id != "" {
		version := a.find(name, func(e *retainedEntry) bool { return e.ID == id && e.DeletedAt.IsZero() })
		if version == nil {
			return refusal(http.StatusNotFound, "BlobNotFound")
		}
		a.softDelete(version)
		return nil
	}
	live, err := a.folders[name], error(nil)
	if !a.isFolder(name) {
		live, err = a.stat(ctx, name)
	}
	if err != nil {
		return err
	}
	if etag := strings.Trim(r.Header.Get("If-Match"), `"`); etag != "" && etag != live.ETag {
		return refusal(http.StatusPreconditionFailed, "ConditionNotMet")
	}
	if a.isFolder(name) {
		err := a.deleteFolder(ctx, name, r.URL.Query().Get("recursive") == "true")
		if _, code := statusOf(err); code == "DirectoryIsNotEmpty" && r.URL.Query().Has("recursive") {
			return refusal(http.StatusConflict, "DirectoryNotEmpty") // as the dfs endpoint spells it
		}
		return err
	}
	if cutoff, err := http.ParseTime(r.Header.Get("If-Unmodified-Since")); err == nil && live.WrittenAt.After(cutoff) {
		return refusal(http.StatusPreconditionFailed, "ConditionNotMet")
	}
	if a.find(name, func(e *retainedEntry) bool { return e.Kind == blobstore.SoftDeletedSnapshot && e.DeletedAt.IsZero() }) != nil {
		return refusal(http.StatusConflict, "SnapshotsPresent")
	}
	entry, err := a.take(ctx, live)
	if err == nil {
		a.retained = append(a.retained, entry)
	}
	return err
}

func (a *RetainingAccount) deleteFolder(ctx context.Context, name string, recursive bool) error {
	files, err := a.liveBlobs(ctx, name+"/")
	if err != nil {
		return err
	}
	folder := &retainedEntry{Retained: blobstore.Retained{Blob: blobstore.Blob{Name: name}, Kind: blobstore.SoftDeletedFolder, ID: a.newID()}}
	for below := range a.folders {
		if strings.HasPrefix(below, name+"/") {
			folder.inside = append(folder.inside, &retainedEntry{Retained: blobstore.Retained{Blob: blobstore.Blob{Name: below}, Kind: blobstore.SoftDeletedFolder}})
		}
	}
	if !recursive && len(files)+len(folder.inside) > 0 {
		return refusal(http.StatusConflict, "DirectoryIsNotEmpty")
	}
	for _, file := range files {
		entry, err := a.take(ctx, file)
		if err != nil {
			return err
		}
		folder.inside = append(folder.inside, entry)
	}
	maps.DeleteFunc(a.folders, func(other string, _ blobstore.Blob) bool { return strings.HasPrefix(other+"/", name+"/") })
	a.softDelete(folder)
	a.retained = append(a.retained, folder)
	return nil
}

func (a *RetainingAccount) batch(w http.ResponseWriter, r *http.Request) error {
	_, parameters, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if err != nil {
		return err
	}
	var body bytes.Buffer
	requests, replies := multipart.NewReader(r.Body, parameters["boundary"]), multipart.NewWriter(&body)
	for {
		part, err := requests.NextPart()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		request, err := http.ReadRequest(bufio.NewReader(part))
		if err != nil {
			return err
		}
		name, _ := a.blobName(request.URL.Path)
		status, code := http.StatusAccepted, ""
		if err := a.delete(r.Context(), name, request); err != nil {
			status, code = statusOf(err)
		}
		reply, err := replies.CreatePart(textproto.MIMEHeader{"Content-Type": {"application/http"}, "Content-Id": part.Header["Content-Id"]})
		if err != nil {
			return err
		}
		fmt.Fprintf(reply, "HTTP/1.1 %d %s\r\nx-ms-error-code: %s\r\nContent-Length: 0\r\n\r\n", status, http.StatusText(status), code)
	}
	if err := replies.Close(); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "multipart/mixed; boundary="+replies.Boundary())
	w.WriteHeader(http.StatusAccepted)
	_, err = body.WriteTo(w)
	return err
}

// write plays an upload, a copy from a version, and the creation of a directory.
func (a *RetainingAccount) write(w http.ResponseWriter, r *http.Request, name string, azurite http.Handler) error {
	ctx := r.Context()
	live, err := a.stat(ctx, name)
	exists := err == nil
	if a.isFolder(name) || exists && r.Header.Get("If-None-Match") == "*" {
		return refusal(http.StatusConflict, "BlobAlreadyExists")
	}
	if a.kind.Hierarchical && r.Header.Get("X-Ms-Meta-Hdi_isfolder") == "true" {
		a.addFoldersAbove(name + "/")
		w.WriteHeader(http.StatusCreated)
		return nil
	}
	var overwritten *retainedEntry
	if exists && !a.kind.Hierarchical { // which keeps nothing of an overwrite
		if overwritten, err = a.save(ctx, live); err != nil {
			return err
		}
	}
	reply := httptest.NewRecorder()
	if source, err := url.Parse(r.Header.Get("X-Ms-Copy-Source")); err != nil || !source.Query().Has("versionid") {
		azurite.ServeHTTP(reply, r)
	} else if err := a.copyVersion(ctx, source, name); err != nil {
		return err
	} else {
		reply.Header().Set("X-Ms-Copy-Status", "success")
		reply.WriteHeader(http.StatusAccepted)
	}
	if reply.Code < http.StatusMultipleChoices {
		a.written(name, overwritten)
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, err = reply.Body.WriteTo(w)
	return err
}

func (a *RetainingAccount) written(name string, overwritten *retainedEntry) {
	delete(a.oldTimes, name)
	if overwritten != nil {
		a.retained = append(a.retained, overwritten)
	}
	switch earlier := a.find(name, func(e *retainedEntry) bool { return e.Kind == blobstore.SoftDeletedFile }); {
	case a.kind.Hierarchical:
		a.addFoldersAbove(name)
	case a.kind.Versioning:
		a.versions[name] = a.newID()
	case earlier != nil:
		earlier.Kind, earlier.ID = blobstore.SoftDeletedSnapshot, a.newID()
	}
}

func (a *RetainingAccount) addFoldersAbove(name string) {
	for folder, _ := address.Parent(name); folder != ""; folder, _ = address.Parent(folder) {
		a.addFolder(folder)
	}
}

func (a *RetainingAccount) addFolder(name string) {
	if !a.isFolder(name) {
		a.folders[name] = blobstore.Blob{Name: name, ETag: "0x" + a.newID(), WrittenAt: a.now()}
	}
}

func (a *RetainingAccount) copyVersion(ctx context.Context, source *url.URL, target string) error {
	name, _ := a.blobName(source.Path)
	switch version := a.find(name, func(e *retainedEntry) bool { return e.ID == source.Query().Get("versionid") && e.DeletedAt.IsZero() }); {
	case version == nil:
		return refusal(http.StatusNotFound, "CannotVerifyCopySource")
	case version.Tier == blobstore.Archive:
		return refusal(http.StatusConflict, "BlobArchived")
	default:
		return copyBlob(ctx, a.attic, version.content, a.live, target, blobstore.Hot)
	}
}

func (a *RetainingAccount) undelete(ctx context.Context, name, source string) error {
	_, err := a.stat(ctx, name)
	exists := err == nil || a.isFolder(name)
	if a.kind.Hierarchical {
		escaped, id, _ := strings.Cut(source, "?deletionid=")
		path, _ := url.PathUnescape(escaped)
		entry := a.find(path, func(e *retainedEntry) bool { return e.ID == id })
		switch parent, _ := address.Parent(name); {
		case entry == nil || path != name:
			return refusal(http.StatusNotFound, "BlobNotFound")
		case exists:
			return refusal(http.StatusConflict, "PathAlreadyExists")
		case parent != "" && !a.isFolder(parent):
			return refusal(http.StatusNotFound, "PathNotFound")
		}
		return a.restore(ctx, entry)
	}
	for _, entry := range slices.Clone(a.retained) {
		if entry.Name != name {
			continue
		}
		// Snapshots and versions stop being soft-deleted, and none becomes the current blob.
		if exists, entry.DeletedAt, entry.ExpiresAt = true, (time.Time{}), (time.Time{}); entry.Kind == blobstore.SoftDeletedFile {
			if err := a.restore(ctx, entry); err != nil {
				return err
			}
		}
	}
	if !exists {
		return refusal(http.StatusNotFound, "BlobNotFound")
	}
	return nil
}

func (a *RetainingAccount) restore(ctx context.Context, entry *retainedEntry) (err error) {
	if a.forget(entry); entry.Kind != blobstore.SoftDeletedFolder {
		a.oldTimes[entry.Name] = entry.WrittenAt
		return copyBlob(ctx, a.attic, entry.content, a.live, entry.Name, entry.Tier)
	}
	a.addFolder(entry.Name)
	for _, inside := range entry.inside {
		err = errors.Join(err, a.restore(ctx, inside))
	}
	return err
}
