"""Text decoding, and conversion of images, PDF, Word, Excel and HTML files to text or small images."""
