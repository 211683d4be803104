"""The format of exports, and of the cache.

Users commit exports, so every version must stay readable. The schema is therefore declared here, apart from the types
that it stores: those may change freely. Add optional fields as needed; for any other change, raise `VERSION` and go on
reading the older documents.
"""

from layerbook.model.stored.document import MARK, decode, encode

__all__ = ["MARK", "decode", "encode"]
