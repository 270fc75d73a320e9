# Our stage 2 with quantisation switched off: the direct test of whether discrete codes help.
quantize: false
