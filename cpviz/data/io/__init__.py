"""Files as people have them: folders, pictures, videos, zips, uploads and downloads."""
