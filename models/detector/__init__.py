"""Region proposals from DETR (Carion et al. 2020), in place of the multibox proposals of Mao et al."""
