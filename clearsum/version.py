"""The release. It is kept in code, since a bento holds the source and no package metadata."""

VERSION = "0.2.0"
