package tartree

import "archive/tar"

// AddContent packs a file with e's name, mode and time that holds content, whatever is on disk.
func (w *Writer) AddContent(e *Entry, content []byte) error {
	header := &tar.Header{Typeflag: tar.TypeReg, Name: e.Name, Size: int64(len(content)), Format: tar.FormatPAX}
	describe(header, e)
	err := w.tar.WriteHeader(header)
	if err == nil {
		_, err = w.tar.Write(content)
	}
	return packError(e.Name, err)
}
