"""From MLIR to native code for this processor."""
