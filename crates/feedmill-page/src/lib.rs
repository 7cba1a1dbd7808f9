//! OCR pages, boxes and lines for Feedmill.
