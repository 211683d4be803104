# Facts about the traces in this folder and below it. For one trace, write <its file name>.meta.yml.
# The site's Reference page lists them all.
#
# device: NVIDIA A100-SXM4-80GB
# path_pattern: '{model}/batch_{batch_size}'
