"""Files for other programs: ONNX networks, evaluated inputs and generated events."""
