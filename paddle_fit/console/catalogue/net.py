"""Hosts, pages and downloads."""

SENTENCES = {
    "check-the-network": "Check the address, the network and pip's proxy settings.",
}
