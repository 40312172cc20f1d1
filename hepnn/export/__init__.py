"""Files for other programs: ONNX networks, C++, evaluated inputs and generated events."""
