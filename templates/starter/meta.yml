# Facts about the traces in this folder and below it. For one trace, write <its file name>.meta.yml.
# The site's page Rules and columns lists them all.
#
# device: NVIDIA A100-SXM4-80GB
# path_pattern: '{model}/batch_{batch_size}'
