variant: no workers
