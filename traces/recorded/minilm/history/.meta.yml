path_pattern: '{commit}'
variant: runtime upgrades
notes: Recorded with docs/scripts/record_onnxruntime.py, at 32 tokens, on a shared virtual machine. The commit is the release of ONNX Runtime, and the date is that of the recording. The model is by Sentence Transformers, in the ONNX export by Xenova.
