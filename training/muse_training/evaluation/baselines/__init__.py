"""The systems that MUSE is compared with. Each is fitted on the pairs that MUSE trained on."""
