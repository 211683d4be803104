path_pattern: 'batch_{batch_size}'
variant: optimised
