variant: unoptimised
