"""Model servers over HTTP. `client.HttpProvider` speaks each wire format through an `api.Api`."""
