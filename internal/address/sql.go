package address

import "strings"

// SQL is the table as a Spark statement names it by its path.
func (t Table) SQL() string {
	location := "/" + t.Path // a folder on this machine
	if t.Account != "" {
		location = "abfss://" + t.Container + "@" + t.Account + ".dfs.core.windows.net/" + t.Path
	}
	return "delta.`" + strings.ReplaceAll(location, "`", "``") + "`"
}

// SetProperty is the Spark statement that sets one of the table's properties.
func (t Table) SetProperty(name, value string) string {
	return "ALTER TABLE " + t.SQL() + " SET TBLPROPERTIES ('" + name + "' = '" + value + "');"
}
