variant: no cache
