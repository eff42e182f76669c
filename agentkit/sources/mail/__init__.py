"""Mail: a message is one document, with its headers, its body and its attachments."""
