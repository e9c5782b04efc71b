kind: fc
name: fc
