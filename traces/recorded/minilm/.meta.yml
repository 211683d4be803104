model: all-MiniLM-L6-v2
notes: Recorded with docs/scripts/record_onnxruntime.py and ONNX Runtime 1.32, at 32 tokens, on a shared virtual machine. The model is by Sentence Transformers, in the ONNX export by Xenova.
