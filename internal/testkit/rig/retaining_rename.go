package rig

import (
	"net/http"
	"net/url"
	"strings"
)

const renameSource = "X-Ms-Rename-Source"

// rename plays the dfs endpoint's rename of a file, which keeps its time.
func (a *RetainingAccount) rename(w http.ResponseWriter, r *http.Request, to string) error {
	source, err := url.Parse(r.Header.Get(renameSource))
	if err != nil || !a.kind.Hierarchical || r.Header.Get("X-Ms-Blob-Type") != "" {
		return refusal(http.StatusBadRequest, "InvalidHeaderValue")
	}
	from := strings.TrimPrefix(source.Path, "/"+a.rig.Container.Container+"/")
	file, err := a.stat(r.Context(), from)
	if err == nil {
		err = copyBlob(r.Context(), a.live, from, a.live, to, file.Tier)
	}
	if err == nil {
		err = a.live.Remove(r.Context(), from)
	}
	if err != nil {
		return err
	}
	delete(a.oldTimes, from)
	a.oldTimes[to] = file.WrittenAt
	a.addFoldersAbove(to)
	w.WriteHeader(http.StatusCreated)
	return nil
}
