"""From folders, sheets, public sets and the phantom to labelled entries."""
