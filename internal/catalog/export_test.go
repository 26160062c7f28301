package catalog

var NewServer = newServer
