# Stage 1 as printed. On real scans its codebooks collapse to a few codes.
percentiles: [0, 100]  # Minimum to maximum.
revive_codes: false  # Codes stay as they start, uniform in +-1/128.
decoupled_decay: false  # Adam with L2 decay, not AdamW.
warmup: 0.0
cosine_decay: false
