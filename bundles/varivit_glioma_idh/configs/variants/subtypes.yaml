# Three classes of glioma in place of IDH status.
classes: [glioblastoma, astrocytoma, oligodendroglioma]
