package rig

import "encoding/json"

// AsJSON reads an answer as a script would: through its JSON, into the keys that V has.
func AsJSON[V, A any](r *Rig, answer A) (view V) {
	r.Helper()
	text, err := json.Marshal(answer)
	r.Must(err)
	r.Must(json.Unmarshal(text, &view))
	return view
}
